//! Identity: the frozen names and ids of edits, and the comparison of faults. The literals here are stored on nodes, so
//! a failure means that the code is wrong, and never the table.

use std::rc::Rc;

use serde_json::json;

use crate::finding::{Edit, Haproxy, LocalProxy, Purpose, ServicePatch};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::node::Endpoint;
use crate::syntax::args::{Args, ArgsFile, Dialect, Op, Syntax, SyntaxFault};

fn op(component: Component, op: fn(String, String) -> Op, flag: &str, value: &str) -> Edit {
    Edit::Args(component, op(flag.into(), value.into()))
}

fn file(purpose: Purpose) -> Edit {
    Edit::write("/f", b"any content".to_vec(), purpose)
}

fn local_proxy(haproxy: Option<Haproxy>) -> Edit {
    let address = "172.20.0.1".parse().unwrap();
    file(Purpose::SetUpLocalProxy(LocalProxy { address, haproxy }))
}

fn two_backends() -> Haproxy {
    Haproxy {
        port: 2040,
        backends: vec![
            Endpoint::new("a.test", 6443),
            Endpoint::new("fd00::1", 6443),
        ],
    }
}

fn service() -> Edit {
    Edit::Service(ServicePatch {
        forward: "{}".into(),
        backward: "{}".into(),
    })
}

fn substitution() -> Edit {
    Edit::Args(
        Kubelet,
        Op::Substitute("config".into(), "/1/".into(), "/current/".into()),
    )
}

fn syntax_fix(text: &str) -> Edit {
    let syntax = Rc::new(Syntax::plain(Dialect::Kubelite));
    let files = vec![ArgsFile::parse("/f".into(), syntax, text.as_bytes().into())];
    let fix = Args { files }.corrected().fixes.remove(0);
    Edit::Args(Kubelet, Op::FixSyntax(fix))
}

#[test]
fn the_stored_words_stay_as_they_are() {
    let table = [
        (op(Kubelet, Op::Set, "v", "2"), "kubelet: set --v=2"),
        (
            op(Proxy, Op::Set, "Api_Key", "hunter2"),
            "kube-proxy: set --Api_Key=<hidden>",
        ),
        (
            op(Proxy, Op::Set, "token-auth-file", "/a"),
            "kube-proxy: set --token-auth-file=/a",
        ),
        (
            op(
                ApiServer,
                Op::Repeat,
                "etcd-servers",
                "https://a:1,https://u:p/q@b:2",
            ),
            "kube-apiserver: add --etcd-servers=https://a:1,https://<hidden>@b:2",
        ),
        (
            Edit::Args(Scheduler, Op::remove("master")),
            "kube-scheduler: remove --master",
        ),
        (
            op(ControllerManager, Op::Rename, "a", "b"),
            "kube-controller-manager: rename --a to --b",
        ),
        (
            op(Kubelet, Op::SetItem, "node-labels", "a=b"),
            "kubelet: set a=b in --node-labels",
        ),
        (
            op(Kubelet, Op::RemoveItem, "manifest-url-header", "a"),
            "kubelet: remove <hidden> from --manifest-url-header",
        ),
        (
            substitution(),
            "kubelet: replace /1/ by /current/ in --config",
        ),
        (
            syntax_fix("--v=2 # why\n"),
            "kubelet: move the comment to its own line",
        ),
        (
            file(Purpose::FollowServer(Endpoint::new("::1", 2040))),
            "/f: point it at https://[::1]:2040",
        ),
        (
            file(Purpose::SwitchKubeletServer(Endpoint::new("lb", 443))),
            "/f: point the kubelet at https://lb:443",
        ),
        (
            file(Purpose::PointAtCurrentRevision),
            "/f: point the file's paths at current",
        ),
        (local_proxy(None), "/f: put 172.20.0.1 on lo"),
        (
            local_proxy(Some(two_backends())),
            "/f: put 172.20.0.1 on lo, with HAProxy on port 2040 in front of a.test:6443, [fd00::1]:6443",
        ),
        (file(Purpose::RemoveLocalProxy), "/f: delete it"),
        (
            file(Purpose::RestoreFromBeforeJoin),
            "/f: restore the file from before the join",
        ),
        (
            service(),
            "Service default/kubernetes: set sessionAffinity to None",
        ),
    ];
    for (edit, name) in table {
        assert_eq!(edit.stored_words(), name);
    }
}

#[test]
fn syntax_fixes_keep_their_stored_names() {
    use SyntaxFault::*;
    let table = [
        (
            ByteOrderMark,
            "byte-order-mark",
            "remove the byte order mark",
        ),
        (CarriageReturn, "carriage-return", "use Unix line ends"),
        (Comment, "comment", "move the comment to its own line"),
        (DoubleSpace, "double-space", "use one space"),
        (Glued, "glued", "give the flag its own line"),
        (Redirection, "redirection", "quote the value"),
        (Underscore, "underscore", "spell the name with -"),
        (Boolean, "boolean", "join the flag and its value with ="),
    ];
    for (fault, key, name) in table {
        assert_eq!(fault.key(), key);
        assert_eq!(fault.remedy(), name);
    }
}

/// Each digest is what `sha256sum` gives for the text beside it.
#[test]
fn ids_are_frozen() {
    const OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let kubelet = Some("kubelet");
    let table = [
        // 2
        (
            op(Kubelet, Op::Set, "v", "2"),
            kubelet,
            "v",
            "set",
            "d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35",
        ),
        // 2
        (
            op(Kubelet, Op::Repeat, "v", "2"),
            kubelet,
            "v",
            "repeat",
            "d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35",
        ),
        (
            Edit::Args(Proxy, Op::remove("v")),
            Some("kube-proxy"),
            "v",
            "remove",
            OF_NOTHING,
        ),
        // b
        (
            op(Kubelet, Op::Rename, "a", "b"),
            kubelet,
            "a",
            "rename",
            "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d",
        ),
        // b=c
        (
            op(Kubelet, Op::SetItem, "a", "b=c"),
            kubelet,
            "a",
            "set-item",
            "49941ed07f95ce372877cafb13860fee485282d0adacadaf16a3370645699673",
        ),
        // b
        (
            op(Kubelet, Op::RemoveItem, "a", "b"),
            kubelet,
            "a",
            "remove-item",
            "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d",
        ),
        // /1/
        (
            substitution(),
            kubelet,
            "config",
            "substitute",
            "c76ea8b0db60dcccfdc0217059e37eb5b10d10940e649f9bc1d07d4ddcc797d1",
        ),
        // --v=2 # why
        (
            syntax_fix("--v=2 # why\n"),
            kubelet,
            "comment",
            "fix-syntax",
            "823b7a0203fdde88fe878f67856e4da950045db4689800af74e23e6d4119b3f6",
        ),
        // ::1 2040
        (
            file(Purpose::FollowServer(Endpoint::new("::1", 2040))),
            None,
            "/f",
            "follow-server",
            "fe83b025b23925ea2c9fe72dd3e2ac179bf5c64b89dd5faea30d760b04a46408",
        ),
        // lb 443
        (
            file(Purpose::SwitchKubeletServer(Endpoint::new("lb", 443))),
            None,
            "/f",
            "switch-server",
            "ac419c61c2e8c767e0d7aa9f6baaf7360fa5ce171c834c0e500aca8d224d4974",
        ),
        (
            file(Purpose::PointAtCurrentRevision),
            None,
            "/f",
            "current-revision",
            OF_NOTHING,
        ),
        // 172.20.0.1
        (
            local_proxy(None),
            None,
            "/f",
            "set-up-local-proxy",
            "4be83b311542895031de5564fbf5b39fc74828842667b140f188f7a3ed924996",
        ),
        // 172.20.0.1\n2040\na.test 6443\nfd00::1 6443
        (
            local_proxy(Some(two_backends())),
            None,
            "/f",
            "set-up-local-proxy",
            "d6e7631eecc38b20f57fd3f57440d7394e9bf1add5a0ca481cba106af9b08b85",
        ),
        (
            file(Purpose::RemoveLocalProxy),
            None,
            "/f",
            "remove-local-proxy",
            OF_NOTHING,
        ),
        (
            file(Purpose::RestoreFromBeforeJoin),
            None,
            "/f",
            "restore-before-join",
            OF_NOTHING,
        ),
        (
            file(Purpose::RestoreLastGood),
            None,
            "/f",
            "restore-last-good",
            OF_NOTHING,
        ),
        // None
        (
            service(),
            None,
            "sessionAffinity",
            "set",
            "dc937b59892604f5a86ac96936cd7ff09e25f18ae6b758e8014a24c7fa039e91",
        ),
    ];
    for (edit, component, setting, operation, digest) in table {
        let stored = json!({"component": component, "setting": setting, "operation": operation, "digest": digest});
        assert_eq!(json!(edit.id()), stored, "{}", edit.describe());
    }
}

#[test]
fn two_hidden_values_are_two_edits() {
    let one = op(Kubelet, Op::Set, "token", "one");
    let other = op(Kubelet, Op::Set, "token", "other");
    assert_eq!(one.describe(), other.describe());
    assert_ne!(one.id(), other.id());
}
