//! Models that a script builds by hand.

use crate::common::{Checked, check};
use crate::{assert_none, details, difference, paths};

fn built(source: &str) -> Checked {
    let start = "import keras\nimport numpy as np\nfrom keras import layers\n\
                 keras.distribution.set_distribution(keras.distribution.DataParallel())\n";
    check(&[("train.py", &format!("{start}{source}\n"))], &[])
}

#[test]
fn the_weights_are_those_that_running_the_script_makes() {
    let rows = details("details.jsonl", "source");
    assert_none(rows.iter().filter_map(|row| difference(&built(row["source"].as_str().unwrap()), row)));
}

#[test]
fn automatic_names_count_every_layer_since_the_session_was_cleared() {
    let model = "model = keras.Sequential([keras.Input((3,)), layers.Dense(2, use_bias=False)])";
    assert_eq!(paths(&built(&format!("layers.Dense(1)\n{model}"))), ["sequential/dense_1/kernel"]);
    let cleared = format!("layers.Dense(1)\nkeras.backend.clear_session()\n{model}");
    assert_eq!(paths(&built(&cleared)), ["sequential/dense/kernel"]);
}

#[test]
fn a_sequential_without_an_input_takes_it_from_its_data() {
    let checked = built("model = keras.Sequential([layers.Dense(2)])\nmodel.fit(np.zeros((64, 5)), np.zeros((64, 2)))");
    assert_eq!(checked.variable("sequential/dense/kernel")["shape"].to_string(), "[5,2]");
}

/// The evaluator does not yet keep the operands of `+`. Until it does, no branch may be lost in silence.
#[test]
fn a_residual_sum_keeps_both_branches_or_is_asked_about() {
    let with_sum = |sum: &str| {
        let start = "i = keras.Input((4,))\nx = layers.Dense(6, name='a')(i)\ny = layers.Dense(6, name='b')(x)";
        built(&format!("{start}\nmodel = keras.Model(i, layers.Dense(2, name='c')({sum}))"))
    };
    let all = ["a/kernel", "a/bias", "b/kernel", "b/bias", "c/kernel", "c/bias"];
    assert_eq!(paths(&with_sum("layers.Add()([x, y])")), all);
    assert_eq!(paths(&with_sum("keras.ops.add(x, y)")), all);
    let operator = with_sum("x + y");
    assert!(paths(&operator) == all || operator.has("needs-input"));
}

#[test]
fn what_decides_a_shape_and_is_not_known_is_asked_for() {
    let gemma = "keras_hub.models.GemmaBackbone(99, depth(), 2, 1, 8, 16, 4)";
    for (source, cause) in [
        ("keras.Sequential([keras.Input((3,)), layers.Dense(width())])", "`units` depends on the result of `width()`"),
        ("keras.Sequential([layers.Dense(2)])", "the shape of its input is not known"),
        ("keras.Sequential([keras.Input((3,)), make_layer()])", "`make_layer()`"),
        ("keras.Model(i := keras.Input((3,)), keras.ops.add(layers.Dense(3)(i), -scale()))", "the inputs of `add`"),
        (gemma, "`num_layers` of `GemmaBackbone` depends on the result of `depth()`"),
    ] {
        let checked = built(&format!("model = {source}"));
        assert!(checked.message("needs-input").contains(cause), "{}", checked.message("needs-input"));
    }
}

#[test]
fn what_decides_no_shape_may_be_unknown() {
    let checked = built(
        "model = keras.Sequential([keras.Input((3,)), layers.Dense(2, activation=choose()), layers.Dropout(rate())])",
    );
    assert_eq!((checked.status, paths(&checked).len()), (0, 2));
}
