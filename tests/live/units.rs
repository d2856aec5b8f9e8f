//! The kubelet's unit, which both we and systemd read.

use crate::lab::Lab;

const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
];
const CLEAR: &str = "rm -rf /etc/kubernetes/env; mkdir -p /etc/kubernetes/env; rm -f /tmp/words\n";
/// It records its arguments, one on each line.
const KUBELET: &str = "#!/bin/sh
[ \"$1\" = --version ] && exec echo Kubernetes v1.34.3
for word; do printf '%s\\n' \"$word\"; done >/tmp/words
";

/// In a template, `<F>` becomes a flag that no other has, and `<V>` one of the variables that hold flags.
struct Generator {
    state: u64,
    flags: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self
            .state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn filled(&mut self, templates: &[&str]) -> String {
        let mut text = String::new();
        for word in self.pick(templates).split_inclusive(['<', '>']) {
            match word {
                "F>" => {
                    self.flags += 1;
                    text += &format!("--f{}", self.flags);
                }
                "V>" => text += self.pick(&["A", "B", "C"]),
                _ => text += word.trim_end_matches('<'),
            }
        }
        text
    }

    fn command(&mut self) -> String {
        let mut line = self.filled(&[
            "/opt/kubelet",
            "-/opt/kubelet",
            "@/opt/kubelet name",
            "+\"/opt/kubelet\"",
        ]);
        let mut variables = vec!["$A", "$B", "$C"];
        while !variables.is_empty() {
            line += self.pick(&[" ", "\t ", " \\\n  ", " \\\n# note\n "]);
            if self.below(2) == 0 {
                let index = self.below(variables.len());
                line += variables.remove(index);
                continue;
            }
            line += &self.filled(&[
                "<F>=1",
                "<F>=\"x y\"",
                "'<F>=%n %H 5%%'",
                r"<F>=\x41\s\\b\.c",
                "<F>=a${W}b",
                "<F>=$W$$",
                "$UNSET",
            ]);
        }
        format!("ExecStart=\nExecStart = {line}\n")
    }

    fn environment(&mut self) -> String {
        let line = |_| {
            self.filled(&[
                "Environment=<V>=<F>=1\n",
                "Environment=\"<V>=<F>=%N <F>='x y'\" W=unit\n",
                "Environment='<V>=<F>=1 \\\n <F>=2' <V>=\r\n",
                "Environment=\"W=two words\" UNUSED=<F>=1 <V>=<F>=\\q <V>=<F>=1\n",
                "Environment=\n",
                "EnvironmentFile=/etc/kubernetes/env/1.env\n",
                "EnvironmentFile=-%E/kubernetes/env/2.env\n",
                "EnvironmentFile=/etc/kubernetes/env/[23]*.env\n",
                "EnvironmentFile=-/etc/kubernetes/env/none*\n",
                "EnvironmentFile=\n",
                "UnsetEnvironment=<V> W=unit\n",
                "UnsetEnvironment=\n",
                "[Install]\nEnvironment=<V>=<F>=1\n[Service]\n",
                "; Environment=<V>=<F>=1\n",
            ])
        };
        (0..4).map(line).collect()
    }

    /// A script that puts a unit, its drop-ins and its environment files in place of the last ones.
    fn script(&mut self) -> String {
        let mut script = String::from(CLEAR);
        for folder in FOLDERS {
            script += &format!("rm -rf {folder}/kubelet.service* {folder}/service.d/?-test.conf\n");
        }
        let write = |path: String, text: String| {
            format!("mkdir -p $(dirname {path}); rm -f {path}; cat >{path} <<'END'\n{text}END\n")
        };
        for number in 1..=3 {
            let line = |_| {
                self.filled(&[
                    "<V>=<F>=1 <F>='x y'\n",
                    "<V>=\"<F>=%n \\\n <F>=$W \"\n",
                    "W=from a file  \n",
                    "W=' quoted '\n",
                    "#<V>=<F>=1\n",
                ])
            };
            let text = (0..2).map(line).collect();
            script += &write(format!("/etc/kubernetes/env/{number}.env"), text);
        }
        for _ in 0..2 {
            let head = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\n";
            let text = format!("{head}{}{}", self.environment(), self.command());
            script += &write(format!("{}/kubelet.service", self.pick(&FOLDERS)), text);
        }
        for _ in 0..5 {
            let folder = self.pick(&FOLDERS);
            let name = format!("{}-test.conf", self.below(3));
            let own = format!("{folder}/kubelet.service.d/{name}");
            let text = format!("[Service]\n{}", self.environment());
            script += &match self.below(6) {
                0 => write(format!("{folder}/service.d/{name}"), text),
                1 => format!("mkdir -p $(dirname {own}); ln -sf /dev/null {own}\n"),
                2 => write(own + ".bak", text),
                3 => write(own, text + &self.command()),
                _ => write(own, text),
            };
        }
        script
    }
}

#[test]
fn the_unit_reader_agrees_with_systemd() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc/kubernetes");
    node.write("kubelet.conf", "")
        .script("/opt/kubelet", KUBELET);
    for seed in 0..60 {
        let script = Generator {
            state: seed,
            flags: 0,
        }
        .script();
        node.ok(&script);
        let real = node.ok("systemctl daemon-reload; systemctl start kubelet; cat /tmp/words");
        assert_eq!(
            node.ok("hook args get kubelet"),
            real,
            "seed {seed}:\n{script}"
        );
    }
}
