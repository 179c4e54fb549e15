//! How many devices there are, and who says so.

use super::arguments;
use super::launch::Launcher;
use super::run::Run;
use crate::basis::{Found, Origin};
use crate::checks::torch::conflicting_setup;
use crate::error::{Error, Result};
use crate::placement::Mesh;
use crate::setup::Setup;
use crate::{cost, limits, words};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Devices {
    pub count: u64,
    pub origin: Origin,
}

/// The count that the launch line gives, else accelerate's config, else a launcher called from the script.
pub(crate) fn launched(run: &Run) -> Option<Found<u64>> {
    let spawned = || {
        let in_notebook = run.last("notebook_launcher").and_then(|call| call.argument(2, "num_processes"));
        arguments::count(in_notebook.or_else(|| run.last("spawn")?.argument(2, "nprocs"))?)
    };
    run.launch().and_then(|launch| launch.devices()).or_else(|| run.accelerate.count("num_processes")).or_else(spawned)
}

/// Takes the options, else the launch, else what the plan itself `implies`, else the `default`.
pub(super) fn settle(run: &Run, implies: Option<Found<u64>>, default: u64, setup: &mut Setup) -> Result<Devices> {
    let options = setup.options;
    let in_mesh = options.mesh.as_ref().map(Mesh::devices);
    if let Some((count, in_mesh)) = options.devices.zip(in_mesh).filter(|(count, in_mesh)| count != in_mesh) {
        return Err(Error::new(format!("the mesh has {}, not {count}", words::count(in_mesh, "device"))));
    }
    let chosen = options.devices.or(in_mesh).or(crate::run::accelerator::devices(options)?);
    let devices = match (chosen, launched(run).or(implies)) {
        (Some(count), _) => Devices { count, origin: Origin::Option },
        (None, Some(found)) => Devices { count: found.value, origin: Origin::Text(found.span) },
        (None, None) => Devices { count: default, origin: Origin::Assumed },
    };
    limits::DEVICES.check(devices.count, words::count(devices.count, "device"))?;
    setup.assume("devices", devices.count, devices.origin);
    if chosen.is_none() {
        compare_launches(run, devices, setup);
    }
    Ok(devices)
}

fn compare_launches(run: &Run, devices: Devices, setup: &mut Setup) {
    for launch in &run.launches {
        match (launch.devices(), launch.count_source()) {
            (Some(other), _) if other.value != devices.count => {
                setup.skip(format!("the launch on {}", words::count(other.value, "device")), Some(other.span));
            }
            (None, Some(flag)) => setup.skip("the launch line's device count, which is not given", Some(flag.span)),
            _ => {}
        }
    }
    // `accelerate launch` is meant to override its own file; other launchers never read it.
    let started = run.launch().filter(|launch| launch.launcher != Launcher::Accelerate).and_then(|l| l.devices());
    if let Some((started, configured)) = started.zip(run.accelerate.count("num_processes"))
        && started.value != configured.value
    {
        setup.report(conflicting_setup::device_counts(&started, &configured));
    }
}

/// The mesh of the options, else one with those of `axes` that have several devices.
pub(super) fn mesh(axes: &[(&str, u64)], setup: &Setup) -> Result<Mesh> {
    if let Some(mesh) = &setup.options.mesh {
        return Ok(mesh.clone());
    }
    let last = axes.len().saturating_sub(1);
    Mesh::new(axes.iter().enumerate().filter(|(index, (_, size))| *size > 1 || *index == last).map(|(_, axis)| *axis))
}

pub(super) fn axis_names(mesh: &Mesh) -> Vec<String> {
    mesh.axes().iter().map(|axis| axis.name.clone()).collect()
}
