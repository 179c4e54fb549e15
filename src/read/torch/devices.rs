//! How many processes there are, and the mesh that they form.

use super::script::Script;
use crate::basis::{Aspects, Basis, Found, Gap, Origin};
use crate::error::{Error, Result};
use crate::help::Ask;
use crate::placement::Mesh;
use crate::read::facts::unknown;
use crate::run::Options;
use crate::run::setting::DEVICES;
use crate::run::torch::tensor::Request;
use crate::run::torch::{Plans, Processes, Strategy, arguments};
use crate::run::{Fact, Setting, Voice, accelerator};
use crate::{limits, words};

/// What a node most often has.
const USUAL: u64 = 8;
/// With no count given, a `tp_plan` is checked on the fewest devices that split anything: what fails there fails
/// nearly everywhere.
const FEWEST: u64 = 2;

/// What the launch line says, else accelerate's config, else a launcher that the script calls.
fn claims(run: &Script, option: Option<u64>) -> Setting<u64> {
    let in_notebook = run.last("notebook_launcher").and_then(|call| call.argument(2, "num_processes"));
    let spawned = in_notebook.or_else(|| run.last("spawn")?.argument(2, "nprocs"));
    let on_line = run.launch().map_or(Fact::Absent, |launch| match (launch.devices(), launch.count_source()) {
        (None, Some(flag)) if flag.is_opaque() => Fact::Unknown(unknown(run.trace, flag)),
        (None, Some(flag)) if run.accelerate.count("num_processes").is_none() => {
            Fact::Unknown(crate::run::Unknown { cause: "the machines that it is launched on".into(), span: flag.span })
        }
        (count, _) => count.into(),
    });
    Setting::new(&DEVICES, option)
        .with(Voice::Script, run.count(spawned))
        .with(Voice::Launch, run.accelerate.count("num_processes"))
        .with(Voice::Launch, on_line)
}

pub(crate) fn launched(run: &Script) -> Option<Found<u64>> {
    let fact = claims(run, None).fact();
    Some(Found { value: *fact.value()?, span: fact.span()? })
}

/// The processes and their mesh, for the plan that is placed.
pub(super) fn arrange(run: &Script, plans: &Plans, options: &Options, basis: &Basis) -> Result<(Processes, Mesh)> {
    let settle = |implied, default| settle(run, implied, default, options, basis);
    let (processes, axes) = match plans.strategy() {
        Strategy::Tensor(request) => {
            let others = request.degrees.product();
            let implied = request.size.clone().map(|size| Found { value: size.value.saturating_mul(others), ..size });
            let processes = settle(implied, FEWEST.saturating_mul(others))?;
            (processes, tensor_axes(run, request, processes, basis))
        }
        Strategy::Zero(zero) => {
            let processes = settle(zero.implied_devices(), USUAL)?;
            (processes, vec![("data", processes.count)])
        }
        Strategy::Fsdp(fsdp) => {
            let processes = settle(fsdp.devices.clone(), USUAL)?;
            let copies = if processes.count.is_multiple_of(fsdp.copies) { fsdp.copies } else { 1 };
            (processes, vec![("replicate", copies), ("fsdp", processes.count / copies)])
        }
        Strategy::Copies => {
            let processes = settle(None, 1)?;
            (processes, vec![("data", processes.count)])
        }
    };
    let last = axes.len() - 1;
    let needed = axes.into_iter().enumerate().filter(|(index, (_, size))| *size > 1 || *index == last);
    Ok((processes, options.mesh.clone().map_or_else(|| Mesh::new(needed.map(|(_, axis)| axis)), Ok)?))
}

fn settle(
    run: &Script,
    implied: Option<Found<u64>>,
    default: u64,
    options: &Options,
    basis: &Basis,
) -> Result<Processes> {
    let in_mesh = options.mesh.as_ref().map(Mesh::devices);
    if let Some((count, in_mesh)) = options.devices.zip(in_mesh).filter(|(count, in_mesh)| count != in_mesh) {
        return Err(Error::new(format!("the mesh has {}, not {count}", words::count(in_mesh, "device"))));
    }
    let chosen = options.devices.or(in_mesh).or(accelerator::devices(options)?);
    let stand_in = implied.as_ref().map_or(default, |implied| implied.value);
    let setting =
        claims(run, chosen).with(Voice::Default, Fact::Known(default, Origin::Assumed)).with(Voice::Hint, implied);
    let processes = match setting.resolve(basis) {
        Fact::Known(count, origin) => Processes { count, origin },
        _ => Processes { count: stand_in, origin: Origin::Assumed },
    };
    limits::DEVICES.check(processes.count, words::count(processes.count, "device"))?;
    for other in run.launches.iter().filter_map(|launch| launch.devices()).filter(|_| chosen.is_none()) {
        if other.value != processes.count {
            basis.note(format!("the launch on {}", words::count(other.value, "device")), other.span);
        }
    }
    Ok(processes)
}

fn tensor_axes(run: &Script, request: &Request, processes: Processes, basis: &Basis) -> Vec<(&'static str, u64)> {
    let written = request.given.any(&Request::SIZES);
    if let Some(size) = written.filter(|size| arguments::count(size).is_none() && processes.origin == Origin::Assumed) {
        let what = format!("the tensor-parallel size, which depends on {}", unknown(run.trace, size).cause);
        basis.open(Gap::new(Aspects::MODEL.and(Aspects::PLACEMENT), what).at(size.span).help(Ask::DEVICES));
    } else if let Some(size) = written.filter(|size| size.is_opaque()) {
        let what = "the tensor-parallel size: it is taken to be the device count";
        basis.open(Gap::new(Aspects::ACCEPTANCE, what).at(size.span).help(Ask::VALUE));
    } else if processes.origin == Origin::Assumed {
        let what =
            format!("the plan on any number of devices other than {}, since that number is not given", processes.count);
        basis.open(Gap::new(Aspects::ACCEPTANCE, what).at(request.span).help(Ask::DEVICES));
    }
    let size = match request.size_in_force(processes) {
        Some(size) => {
            basis.assume("tp_size", size.value, Origin::Text(size.span));
            size.value
        }
        None => (processes.count / request.degrees.product()).max(1),
    };
    let degrees = request.degrees;
    let copies =
        if request.has_spare(size, processes) { processes.count / size / degrees.others } else { degrees.copies };
    vec![("data", copies), ("fsdp", degrees.shards), ("tp", size)]
}
