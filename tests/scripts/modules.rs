//! Imports of the given files.

use crate::common::{self, Scratch};
use crate::{IMPORTS, NONE, adapted, value};

#[test]
fn an_import_finds_the_given_file_in_either_order() {
    let cases = [
        ("from settings import R", "R"),
        ("from settings import *", "R"),
        ("import settings", "settings.R"),
        ("import settings as s\nR = 2", "s.rank()"),
        ("if acme.fast():\n    import settings\nelse:\n    import settings", "settings.R"),
    ];
    let settings = "R = 6\ndef rank():\n    return R\nif __name__ == '__main__':\n    R = 1\n";
    for (import, rank) in cases {
        let train = format!("{IMPORTS}{import}\nmodel = {}\n", adapted(rank));
        let files = [("train.py", &*train), ("settings.py", settings)];
        for files in [files, [files[1], files[0]]] {
            let report = common::check(&files, &[]);
            assert_eq!((report.status, value(&report, "lora_rank")), (0, "6"), "{import}");
        }
    }
}

#[test]
fn a_module_keeps_its_names_to_itself() {
    let train = format!("{IMPORTS}import settings\nmodel = {}\n", adapted("R"));
    let report = common::check(&[("settings.py", "R = 6\n"), ("train.py", &train)], &[]);
    assert!(report.message("needs-input").contains("`R`"));
}

#[test]
fn packages_import_their_neighbours() {
    let imports = [
        ("from tuning import rank", "rank"),
        ("import tuning.lora.sizes", "tuning.lora.sizes.R"),
        ("from tuning.lora import sizes", "sizes.R"),
    ];
    for (import, rank) in imports {
        let scratch = Scratch::new(&[
            ("scripts/train.py", &format!("{IMPORTS}{import}\nmodel = {}\n", adapted(rank))),
            ("src/tuning/__init__.py", "from .lora.sizes import R as rank\n"),
            ("src/tuning/base.py", "import tuning\nUNIT = 3\n"),
            ("src/tuning/lora/__init__.py", ""),
            ("src/tuning/lora/sizes.py", "from ..base import UNIT\nR = 2 * UNIT\n"),
        ]);
        let named = ["src/tuning/__init__.py", "src/tuning/base.py", "src/tuning/lora/__init__.py"];
        for files in [&["."][..], &[&named[..], &["src/tuning/lora/sizes.py", "scripts/train.py"]].concat()] {
            assert_eq!(value(&scratch.check(files), "lora_rank"), "6", "{import}");
        }
    }
}

#[test]
fn a_file_does_not_stand_for_the_library_of_its_name() {
    let report = common::check(&[("train.py", &format!("{IMPORTS}{}\n", adapted("6"))), ("peft.py", "x = 1\n")], &[]);
    assert_eq!((report.codes("error"), value(&report, "lora_rank")), (NONE.to_vec(), "6"));
}
