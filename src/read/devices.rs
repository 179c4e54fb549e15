//! How many devices a script sees.

use super::job::Job;
use super::torch;
use crate::basis::{Basis, Origin};
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashSet;
use crate::python::{Kind, Trace, Value};
use crate::run::Fact;
use crate::run::Options;
use crate::source::Span;

/// What a notebook on a TPU or a GPU node most often has.
const USUAL: u64 = 8;

#[derive(Clone, Debug)]
pub(super) struct Devices {
    pub count: u64,
    pub origin: Origin,
    /// Whether the count is a fact. If not, the script's first mesh that needs another count decides it.
    pub known: bool,
    /// The number of processes, if the script joins several.
    pub hosts: Fact<u64>,
    /// That mesh, with the count that it needs.
    wanted: Option<(u64, Span)>,
    /// The calls that have asked for the devices, or for their number.
    asked: HashSet<Span>,
}

impl Devices {
    /// From the options or a launch line; else the usual count, until a mesh says otherwise.
    pub fn given(job: &Job, options: &Options) -> Result<Self> {
        if let (Some(devices), Some(mesh)) = (options.devices, &options.mesh)
            && mesh.devices() > devices
        {
            return Err(Error::new(format!(
                "the mesh {mesh} needs {} devices, but there are only {devices}",
                mesh.devices()
            )));
        }
        let accelerator = crate::run::accelerator::devices(options)?;
        let option = options.devices.or(options.mesh.as_ref().map(|mesh| mesh.devices())).or(accelerator);
        let launched = torch::launched_devices(job).map(|found| (found.value, Origin::Text(found.span)));
        let known = option.map(|count| (count, Origin::Option)).or(launched);
        let (count, origin) = known.unwrap_or((USUAL, Origin::Assumed));
        limits::DEVICES.check(count, "the number of devices")?;
        Ok(Self { count, origin, known: known.is_some(), hosts: Fact::Absent, wanted: None, asked: HashSet::default() })
    }

    /// Takes a count that the script sets, of simulated or visible devices. It is that of one host.
    pub fn simulate(&mut self, count: Option<u64>, span: Span) -> Result<()> {
        if let Some(count) = count.filter(|count| !self.known && *count > 0 && !matches!(self.hosts, Fact::Unknown(_)))
        {
            let count = count.saturating_mul(self.host_count());
            limits::DEVICES.check(count, "the number of devices")?;
            (self.count, self.origin, self.known, self.wanted) = (count, Origin::Text(span), true, None);
        }
        Ok(())
    }

    /// Takes the number of processes that the script joins. A count from the text was that of one of them.
    pub fn join(&mut self, hosts: Fact<u64>) -> Result<()> {
        if hosts.is_absent() || !self.hosts.is_absent() {
            return Ok(());
        }
        self.hosts = hosts;
        let Some(span) = self.origin.span().filter(|_| self.known) else { return Ok(()) };
        (self.known, self.origin) = (false, Origin::Assumed);
        self.simulate(Some(self.count), span)
    }

    /// How many hosts there are, as far as that is known.
    pub fn host_count(&self) -> u64 {
        self.hosts.value().copied().unwrap_or(1)
    }

    pub fn on_each_host(&self) -> u64 {
        (self.count / self.host_count()).max(1)
    }

    /// The first host's part of [`Self::list`].
    pub fn local_list(&mut self, trace: &Trace, span: Span) -> Result<Value> {
        self.list(trace, span)?;
        Ok(Value::new(Kind::Range { start: 0, stop: self.on_each_host().cast_signed(), step: 1 }, span))
    }

    /// The device list, as a range of device numbers: it slices like a list, and costs nothing.
    pub fn list(&mut self, trace: &Trace, span: Span) -> Result<Value> {
        if let Some(flags) = trace.environment.get("XLA_FLAGS") {
            let after = flags.as_str().and_then(|flags| flags.split_once("host_platform_device_count="));
            self.simulate(after.and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()), flags.span)?;
        }
        if let Some(visible) = trace.environment.get("CUDA_VISIBLE_DEVICES") {
            let ids = visible.as_str().filter(|ids| ids.split(',').all(|id| id.trim().parse::<u16>().is_ok()));
            self.simulate(ids.map(|ids| ids.split(',').count() as u64), visible.span)?;
        }
        self.asked.insert(span);
        Ok(Value::new(Kind::Range { start: 0, stop: self.count.cast_signed(), step: 1 }, span))
    }

    /// The mesh at `span` needs `count` of the listed devices and got another number. Is that surely its fault?
    pub fn is_at_fault(&mut self, count: u64, span: Span) -> bool {
        if self.origin == Origin::Assumed && (1..=limits::DEVICES.most).contains(&count) {
            self.wanted.get_or_insert((count, span));
        }
        // It is, if it still does not fit once it has been given what it asked for.
        self.known || self.origin == Origin::Text(span)
    }

    /// The count to evaluate the script with once more, if an `assert` or a mesh asked for one.
    pub fn retry(&self, trace: &Trace) -> Option<Self> {
        let asserted = trace.asserted.iter().find_map(|(found, wanted)| {
            let source = trace.lengths.get(&found.span).unwrap_or(&found.span);
            let is_count = found.as_u64() == Some(self.count) && self.asked.contains(source);
            let count = wanted.as_u64().filter(|count| (1..=limits::DEVICES.most).contains(count))?;
            (is_count && count != self.count).then_some((count, wanted.span))
        });
        let (count, span) = asserted.or(self.wanted).filter(|_| !self.known)?;
        Some(Self {
            count,
            origin: Origin::Text(span),
            known: false,
            hosts: Fact::Absent,
            wanted: None,
            asked: HashSet::default(),
        })
    }

    /// Shows the count, which without other word is that of the mesh in use.
    pub fn show(&self, in_mesh: u64, mesh: Option<Span>, basis: &Basis) {
        match mesh {
            Some(span) if !self.known && in_mesh != self.count => basis.assume("devices", in_mesh, Origin::Text(span)),
            _ if self.known => basis.assume("devices", self.count, self.origin),
            _ => basis.assume("devices", in_mesh, self.origin),
        }
    }
}
