//! `hook summary` on a large fleet.

use std::time::Instant;

use crate::lab::BUILT;
use crate::support::{Ran, Tree};
use crate::{figure, median};

pub fn measure() -> bool {
    let document = Tree::broken().run("hook check").stdout;
    let folder = Tree::empty("/");
    for number in 0..1000 {
        let own = document.replace("w1", &format!("node-{number}"));
        folder.write(&format!("{number}.json"), own);
    }
    let summary = duct::cmd!(BUILT.join("hook"), "summary", &folder.root);
    let seconds = |_| {
        let start = Instant::now();
        Ran::of(&summary).exits(1).says("1000 nodes");
        start.elapsed().as_secs_f64()
    };
    let seconds = median((0..9).map(seconds).collect());
    figure("hook summary of 1,000 nodes", seconds, "s", Some(1.0))
}
