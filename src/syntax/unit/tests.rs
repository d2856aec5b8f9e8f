use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::syntax::args::{Args, Dialect, Syntax, UnitEnvironment};

fn read(text: &str) -> ServiceSection {
    let file = Rc::new(UnitFile {
        path: "a.service".into(),
        bytes: text.as_bytes().into(),
    });
    ServiceSection::read(&[file], &|letter| (letter == b'N').then(|| "a".into()))
}

fn arguments(section: &ServiceSection, command: &ExecStart) -> Args {
    let environment = UnitEnvironment {
        section,
        files: Vec::new(),
        lacks_a_file: false,
        is_usual_file: &|_, _| false,
    };
    let files = environment.expand(command, &Syntax::plain(Dialect::EnvironmentFile));
    Args { files }
}

#[test]
fn the_command_is_expanded_as_systemd_does_it() {
    for (lines, expected) in [
        ("ExecStart=/k a\nExecStart=\nExecStart=-@/k k b", "b"),
        ("ExecStart=/k a \\\n# c \\\n b\n[Unit]\nExecStart=", "a|b"),
        (
            r#"ExecStart=/k a="x y" \x41\s \; %N 5%,%%"#,
            "a=x y|A |;|a|5%,%",
        ),
        (
            "Environment='A=x y'\nExecStart=/k $A ${A} -$A $$A $B ${B}",
            "x|y|x y|-$A|$A|",
        ),
        ("Environment=A=x\nExecStart=:/k $A ${A}", "$A|${A}"),
        (
            "Environment=A=x\nEnvironment=\nEnvironment=B=y\nExecStart=/k $A $B",
            "y",
        ),
        (
            "Environment=A=x B=y C=z\nUnsetEnvironment=A B=y C=w\nExecStart=/k $A $B $C",
            "z",
        ),
    ] {
        let section = read(&format!("[Service]\n{lines}\n"));
        let args = arguments(&section, &section.commands[0]);
        let words: Vec<&str> = args.files.iter().flat_map(|file| file.words()).collect();
        assert_eq!(words.join("|"), expected, "{lines}");
    }
}

#[test]
fn only_the_flag_with_an_unknown_part_is_unknown() {
    let section = read(
        "[Service]\nEnvironment='A=--a=%m --b=1' V=2\nExecStart=/k $A --c=${STATE_DIRECTORY} --v $V",
    );
    let args = arguments(&section, &section.commands[0]);
    let values = ["a", "b", "c", "v"].map(|name| args.value(name));
    assert_eq!(values, [None, Some("1".into()), None, Some("2".into())]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_flag_of_any_unit_points_into_the_file(
        body in r#"(\nExecStart=/k |\nEnvironment=A=|\nEnvironmentFile=|--v|\$A|\$\{A\}|\\\n|[ "'\\%$;={xé-]){0,24}"#
    ) {
        let text = format!("[Service]{body}");
        let section = read(&text);
        for command in &section.commands {
            let args = arguments(&section, command);
            args.files.iter().for_each(|file| drop(file.ambiguities()));
            for place in args.places() {
                prop_assert!((2..=text.lines().count()).contains(&place.line.unwrap()));
            }
        }
    }
}
