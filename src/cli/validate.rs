//! `shardlens validate`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, Stream};
use super::saving::{self, Target};
use super::{Format, Shared, Status, inform, print};
use crate::Report;
use crate::error::{Error, Result};
use crate::experiment::precision::Precision;
use crate::model::DType;
use crate::native::{self, Cpu, Gpu, Settings, Validation, render};
use crate::placement::Placement;
use crate::report::escape;
use crate::report::privacy;
use crate::report::terminal::Text;

/// How long a run stays silent when standard error is a log and no terminal.
const QUIET_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Backend {
    #[default]
    Cpu,
    Gpu,
}

/// Which part of the model is run, and on how much data.
#[derive(Debug, clap::Args)]
pub(super) struct Scope {
    /// Tokens in the step, on all devices together [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub tokens: Option<u32>,
    /// Only this layer, or the layers within it
    #[arg(long, value_name = "PATH")]
    pub layer: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The hardware on which the devices are simulated
    #[arg(long, value_enum, default_value_t)]
    backend: Backend,
    #[command(flatten)]
    scope: Scope,
    /// With --layer: write its inputs and results to a safetensors file
    #[arg(long, value_name = "FILE", requires = "layer")]
    dump: Option<PathBuf>,
    /// With --dump: replace the file if it exists, unless it is an input
    #[arg(long, requires = "dump")]
    force: bool,
    /// Run each step this many times, and report the median time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// The memory that one run may take [default: what is free, or what the card has]
    #[arg(long, value_name = "GIB", value_parser = gibibytes)]
    memory: Option<u64>,
    #[command(flatten)]
    pub shared: Shared,
}

fn gibibytes(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<f64>().ok().filter(|size| *size > 0.0 && *size <= 65_536.0);
    size.map(|size| (size * f64::from(1 << 30)) as u64).ok_or("it must be a number of GiB above 0, and at most 65536")
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let format = arguments.shared.format;
    if !matches!(format, Format::Text | Format::Json | Format::Html) {
        return Err(Error::new("`validate` supports only --format text, json or html"));
    }
    let (mut inputs, mut options) = arguments.shared.read()?;
    let paths: Vec<_> = arguments.shared.paths().collect();
    let dump = arguments.dump.as_ref().map(|path| Target::output(path, &paths, arguments.force)).transpose()?;
    let mut report = arguments.shared.analyse(&mut inputs, &mut options)?;
    privacy::conceal(&mut report, &inputs, &options);
    let Some(placement) = &report.placement else { return without_placement(&report, format) };
    let validation = arguments.validate(placement, options.dtype)?;
    if let Some((target, file)) = dump.zip(validation.dump.as_ref()) {
        saving::save([target.with(file)])?;
    }
    match format {
        Format::Json => print(&render::to_json(&validation, &report))?,
        Format::Html => print(&render::to_html(&validation, &report))?,
        _ => output::write_styled(Stream::Output, &render::to_terminal(&validation, &report, output::width()))?,
    }
    if validation.failed() || report.has_errors() {
        return Ok(Status::Failed);
    }
    validation.check_complete().map(|()| Status::Passed)
}

/// An error may have kept the plan from placing anything. Otherwise there is no model.
fn without_placement(report: &Report, format: Format) -> Result<Status> {
    if !report.has_errors() {
        return Err(Error::new("there is no model to run: name one with --model"));
    }
    let text = match format {
        Format::Json => report.to_json(),
        Format::Html => report.to_html(),
        _ => report.to_terminal(&Text::brief(output::width())),
    };
    output::write_styled(Stream::Output, &text).map(|()| Status::Failed)
}

impl Arguments {
    fn validate<'a>(&self, placement: &'a Placement, dtype: Option<DType>) -> Result<Validation<'a>> {
        let settings = Settings {
            tokens: self.scope.tokens.map(u64::from),
            layer: self.scope.layer.clone(),
            runs: self.runs,
            memory: self.memory,
            dumps: self.dump.is_some(),
            precision: Precision::of(dtype),
        };
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(200));
        let start = Instant::now();
        let progress = |done: usize, total: usize, title: &str| {
            let message = format!("[{}/{total}] {}", done + 1, escape::line(title));
            if spinner.is_hidden() && start.elapsed() > QUIET_TIME {
                inform(&message);
            }
            spinner.set_message(message);
        };
        let validation = match self.backend {
            Backend::Cpu => native::validate(placement, &Cpu::new(), &settings, progress),
            Backend::Gpu => Gpu::open().and_then(|gpu| native::validate(placement, &gpu, &settings, progress)),
        };
        spinner.finish_and_clear();
        validation
    }
}
