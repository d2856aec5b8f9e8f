//! Edits that are done together come out as they would one by one.

use proptest::prelude::*;

use super::{parse, text};
use crate::syntax::args::{Dialect, Op};

fn op() -> impl Strategy<Value = Op> {
    let flag = || "(v|max-pods|node-ip|cluster-dns)";
    prop_oneof![
        (flag(), "[12]").prop_map(|(name, value)| Op::Set(name, value)),
        flag().prop_map(Op::Remove),
        "[abc]=[12]".prop_map(|item| Op::SetItem("node-labels".into(), item)),
        "[abc]".prop_map(|key| Op::RemoveItem("node-labels".into(), key)),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn together_is_as_one_by_one(
        file in "(--(v|max-pods|cluster-dns)[= ][12]\n|--node-labels=[abc]=1(,[abc]=2)?\n|# c\n){0,6}",
        mut ops in prop::collection::vec(op(), 1..12),
    ) {
        // Edits of one kind must follow each other to be done together.
        ops.sort_by_key(|op| format!("{op:?}").split('(').next().map(str::to_owned));
        for dialect in [Dialect::Kubelite, Dialect::Bash] {
            let args = parse(dialect, &file);
            let one_by_one = ops.iter().fold(args.clone(), |args, op| {
                let edited = args.edited(op).unwrap();
                assert_eq!(args.already_has(op), edited.meaning() == args.meaning());
                edited
            });
            prop_assert_eq!(text(&args.edited_by_all(&ops).unwrap()), text(&one_by_one));
        }
    }
}
