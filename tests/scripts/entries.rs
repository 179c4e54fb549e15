//! The ways in which a script's work is started and given its arguments.

use crate::{BAD, IMPORTS, adapted, common, value};

/// Each passes `r` to WORK, which is 4 unless the launch line says 6.
const PARSERS: [&str; 9] = [
    "import fire\ndef fit(r=4):\n    WORK\nfire.Fire(fit)",
    "import fire\ndef fit(**given):\n    r = given.get('r', 4)\n    WORK\nfire.Fire(fit)",
    "import typer\ndef fit(r: int = typer.Option(4)):\n    WORK\ntyper.run(fit)",
    "import typer\napp = typer.Typer()\n@app.command()\ndef fit(r: int = 4):\n    WORK\napp()",
    "import click\n@click.command()\n@click.option('--r', default=4)\ndef fit(r):\n    WORK\nfit()",
    "import tyro\n@dataclass\nclass Knobs:\n    r: int = 4\nr = tyro.cli(Knobs).r\nWORK",
    "import draccus\n@dataclass\nclass Knobs:\n    r: int = 4\n@draccus.wrap()\ndef fit(knobs: Knobs):\n    r = knobs.r\n    WORK\nfit()",
    "from absl import app, flags\nflags.DEFINE_integer('r', 4, '')\ndef main(_):\n    r = flags.FLAGS.r\n    WORK\napp.run(main)",
    "import argparse\np = argparse.ArgumentParser()\np.add_argument('--width', '--r', type=int, default=4)\nr = p.parse_args().width\nWORK",
];

fn rank(script: &str, arguments: &str) -> String {
    let script = format!("{IMPORTS}{}\n", script.replace("WORK", &adapted("r")));
    let line = format!("torchrun --nproc_per_node 2 train.py {arguments}\n");
    value(&common::check(&[("train.py", &script), ("run.sh", &line)], &[]), "lora_rank").to_owned()
}

#[test]
fn every_parser_takes_the_launch_line_before_its_defaults() {
    for parser in PARSERS {
        assert_eq!([rank(parser, ""), rank(parser, "--r 6")], ["4", "6"], "{parser}");
    }
}

#[test]
fn words_without_a_flag_are_passed_too() {
    assert_eq!(rank("import sys\nr = int(sys.argv[2]) if len(sys.argv) == 3 else 4\nWORK", "out 6"), "6");
    assert_eq!(
        rank("import fire\ndef fit(out, r=4):\n    WORK\nfire.Fire({'fit': fit, 'x': print})", "fit out 6"),
        "6"
    );
    let parser = "p = argparse.ArgumentParser()\np.add_argument('out')\np.add_argument('r', type=int)";
    assert_eq!(rank(&format!("{parser}\nr = p.parse_args().r\nWORK"), "out 6"), "6");
}

#[test]
fn marimo_runs_a_cell_after_those_that_it_needs() {
    let notebook = format!(
        "import marimo\napp = marimo.App()
@app.cell\ndef _(Auto, name):\n    model = Auto.from_pretrained(name, tp_plan='auto')\n    return (model,)
@app.cell\ndef _():\n    from transformers import AutoModelForCausalLM as Auto\n    name = '{BAD}'\n    return Auto, name
if __name__ == '__main__':\n    app.run()\n"
    );
    assert_eq!(common::check(&[("tune.py", &notebook)], &["--devices", "8"]).codes("error"), ["head-split"]);
}

#[test]
fn the_names_of_the_main_function_count_as_the_scripts() {
    let lines = "    mesh = jax.make_mesh((2, 4), ('fsdp', 'tensor'))\n    shapes = {'embed/table': (32003, 2048)}
    rules = [('embed/table', P('tensor', 'fsdp')), ('.*', P())]";
    for start in ["go()", "app.run(go)", ""] {
        let imports = "import jax\nfrom absl import app\nfrom jax.sharding import PartitionSpec as P";
        let script = format!("{imports}\ndef go(argv=None):\n{lines}\n{start}\n");
        assert_eq!(common::check(&[("train.py", &script)], &[]).codes("error"), ["indivisible"], "{start}");
    }
}
