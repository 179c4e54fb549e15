//! What `repair` did, or why it did nothing, as text and as JSON.

use std::path::Path;

use serde_json::{Value, json};

use super::setting::ADAPTER_CONFIG;
use crate::advice::repair::{Output, Plan, Refusal};
use crate::maps::IndexSet;
use crate::report::{escape, json};
use crate::words;

pub(super) struct Repaired<'a> {
    pub plan: Plan<'a>,
    pub output: &'a Path,
    /// Where the adapter's config now lies, if there is one.
    pub config: Option<&'a Path>,
}

impl Repaired<'_> {
    pub fn to_text(&self) -> String {
        let Self { plan, output, config } = self;
        let order = |output: &Output| words::join(output.pieces.iter().map(|piece| &piece.file.name), ", ");
        let orders: IndexSet<_> = plan.outputs.iter().filter(|output| output.join.is_some()).map(order).collect();
        let mut lines: Vec<_> = orders.iter().map(|files| format!("ranks, in order: {files}")).collect();
        lines.extend(
            plan.changes.iter().map(|change| format!("{} {}: {}", change.action, change.tensor, change.detail)),
        );
        let copies = plan.outputs.iter().filter(|output| output.is_copied()).count() as u64;
        if copies > 0 {
            lines.push(format!("the copies of {} agree", words::count(copies, "replicated tensor")));
        }
        let warnings = plan.warnings.iter();
        lines.extend(warnings.map(|it| format!("{}[{}]: {}", it.severity.name(), it.code, it.message)));
        lines.extend(self.lacking_config().map(|warning| format!("warning: {warning}")));
        lines.extend(config.map(|config| format!("the adapter's config is {}", config.display())));
        let (tensors, changes) =
            (words::count(plan.outputs.len() as u64, "tensor"), words::count(plan.changes.len() as u64, "change"));
        lines.push(format!("wrote {}: {tensors}, {}, {changes}", output.display(), words::bytes(plan.data_bytes())));
        lines.iter().map(|line| escape::line(line) + "\n").collect()
    }

    pub fn to_json(&self) -> Value {
        let warnings = self.plan.warnings.iter().map(|warning| warning.message.clone()).chain(self.lacking_config());
        json!({
            "schema": json::SCHEMA,
            "output": self.output.to_string_lossy(),
            "config": self.config.map(Path::to_string_lossy),
            "tensors": self.plan.outputs.len(),
            "changes": self.plan.changes,
            "warnings": warnings.collect::<Vec<_>>(),
        })
    }

    fn lacking_config(&self) -> Option<String> {
        (self.plan.is_adapter && self.config.is_none()).then(|| {
            format!(
                "no `{ADAPTER_CONFIG}` was written, since the weights do not record `lora_alpha`; put the one from \
                 their run beside the output"
            )
        })
    }
}

pub(super) fn refusal_to_json(Refusal { reason, help }: &Refusal) -> Value {
    json!({ "schema": json::SCHEMA, "output": null, "refused": reason, "help": help })
}
