//! Calls that Keras refuses, and the device count.

use crate::{assert_splits_query, on_tiny, with_map};

#[test]
fn refused_calls_quote_the_error() {
    for (line, raises) in [
        (
            "DeviceMesh((1, 4), ('a', 'b'))",
            "Shape does not match the number of devices. Received: shape=(1, 4); devices.shape=(8,)",
        ),
        ("DeviceMesh((1, -1), ('a', 'b'))", "Shape does not match the number of devices"),
        ("DeviceMesh((1, 8), ('a',))", "should have same size"),
        ("DeviceMesh((8,), 'model')", "should have same size"),
        ("DeviceMesh((), ())", "cannot be empty"),
        ("DeviceMesh((2, 8 / 2), ('a', 'b'))", "'float' object cannot be interpreted as an integer"),
        ("DeviceMesh((1, 8), names=('a', 'b'))", "unexpected keyword argument 'names'"),
        ("LayoutMap()", "missing 1 required positional argument: 'device_mesh'"),
        ("ModelParallel(mesh, rules)", "takes 1 positional argument but 3 were given"),
        ("ModelParallel(layout_map={})", "must be a `LayoutMap` instance"),
        ("DataParallel(mesh)", "category must be a Warning subclass"),
        ("del rules['absent']", "KeyError"),
        ("keras_hub.models.MistralBackbone.get_layout_map(mesh)", "has no attribute 'get_layout_map'"),
        ("keras_hub.models.GemmaBackbone.get_layout_map(mesh, 'tp')", "has no attribute 'axis_name'"),
        ("set_distribution(ModelParallel(layout_map=rules, batch_dim_name='data'))\nmodel.fit(x)", "x not in tuple"),
    ] {
        let report = with_map(line, &["--devices", "8"]);
        assert_eq!(report.codes("error"), ["invalid-call"], "{line}");
        assert!(
            report.finding("invalid-call")["raises"].as_str().unwrap().contains(raises),
            "{line}: {}",
            report.finding("invalid-call")
        );
    }
}

#[test]
fn the_old_call_follows_the_version() {
    assert_eq!(
        with_map("ModelParallel(mesh, rules)", &["--pin", "keras==3.3.3"]).codes("warning"),
        ["version-dependent"]
    );
    assert_eq!(
        with_map("ModelParallel(layout_map=rules)", &["--pin", "keras==3.3.3"]).codes("error"),
        ["invalid-call"]
    );
    for pin in ["keras==3.3.3", "keras==3.16.0"] {
        assert!(
            with_map("ModelParallel(device_mesh=mesh, layout_map=rules)", &["--pin", pin]).list("findings").is_empty()
        );
    }
}

#[test]
fn a_script_that_copes_with_both_calls_is_not_blamed() {
    for choice in [
        "try:\n    d = ModelParallel(mesh, rules)\nexcept TypeError:\n    d = ModelParallel(layout_map=rules)",
        "if keras.__version__.startswith('3.3.'):\n    d = ModelParallel(mesh, rules)\nelse:\n    d = ModelParallel(layout_map=rules)",
        "if is_old():\n    d = ModelParallel(mesh, rules)\nelse:\n    d = ModelParallel(layout_map=rules)",
    ] {
        assert_splits_query(
            &with_map(&format!("rules['.*query/kernel'] = ('model',)\n{choice}\nset_distribution(d)"), &[]),
            choice,
        );
    }
}

#[test]
fn without_a_device_count_the_mesh_tells_it() {
    let devices = |mesh: &str| {
        let report = on_tiny(
            &format!("import jax, keras\nkeras.distribution.LayoutMap(keras.distribution.DeviceMesh({mesh}))"),
            &[],
        );
        (report.status, report.assumption("devices")["value"].as_str().unwrap().to_owned())
    };
    assert_eq!(devices("(1, 4), 'ab'"), (0, "4".to_owned()));
    assert_eq!(devices("(2, 16), 'ab', jax.devices()[:32]"), (0, "32".to_owned()));
    assert_eq!(devices("(1, jax.device_count()), 'ab'"), (0, "8".to_owned()));
    // No count of devices could make these fit.
    assert_eq!(devices("(2, jax.device_count()), 'ab'").0, 1);
    assert_eq!(devices("(1, 8), 'ab', jax.devices()[:4]").0, 1);
}

#[test]
fn simulated_devices_are_counted() {
    let plan = "import os, keras\nos.environ['XLA_FLAGS'] = '--xla_force_host_platform_device_count=4'\nkeras.distribution.DeviceMesh((1, 8), 'ab')";
    assert!(on_tiny(plan, &[]).message("invalid-call").contains("4 devices"));
}
