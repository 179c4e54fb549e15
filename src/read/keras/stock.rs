//! The layout maps that KerasHub's backbones ship.

use super::map::{LayoutMap, WRITE_OUT};
use super::objects::{Objects, missing_argument};
use crate::model;
use crate::placement::spec::Written;
use crate::python::{Reply, Value};
use crate::read::libraries::Event;
use crate::run::layouts::{BadCall, Entry};

impl Objects {
    /// `Backbone.get_layout_map(device_mesh, model_parallel_dim_name, data_parallel_dim_name)`.
    pub(super) fn stock_map(&mut self, event: &mut Event) -> Reply {
        let call = event.call;
        let Some(mesh) = call.argument(0, "device_mesh").or(call.hidden.as_ref()) else {
            return self.refuse(event, "TypeError", missing_argument(call, "device_mesh"));
        };
        let mut map = LayoutMap::new(self.mesh_of(mesh, event));
        let rules = self.stock_rules(&map, event);
        map.is_partial = rules.is_err();
        for (key, axes) in rules.as_deref().unwrap_or_default() {
            let written = Written { call: Some(call.span), statement: Some(call.at.statement), ..Written::default() };
            let spec = axes.iter().map(|axis| Vec::from_iter(axis.clone())).collect();
            let entry = Entry {
                key: key.clone(),
                is_text: true,
                spec,
                mesh: None,
                span: call.span,
                written,
                added: event.id,
                removed: None,
            };
            map.is_partial |= map.add(entry).is_err();
        }
        self.maps.insert(event.id, map);
        rules.err().unwrap_or(Reply::Opaque)
    }

    fn stock_rules(&mut self, map: &LayoutMap, event: &mut Event) -> Result<Vec<model::keras::StockRule>, Reply> {
        let (call, trace) = (event.call, event.trace);
        if let Some(reply) =
            self.check_signature(event, &["device_mesh", "model_parallel_dim_name", "data_parallel_dim_name"])
        {
            return Err(reply);
        }
        let mut names = ["model", "batch"];
        for (name, given) in names
            .iter_mut()
            .zip([call.argument(1, "model_parallel_dim_name"), call.argument(2, "data_parallel_dim_name")])
        {
            let Some(given) = given.or(call.hidden.as_ref()) else { continue };
            *name = given
                .as_str()
                .ok_or_else(|| self.lack(event, "an axis given to `get_layout_map`", given, WRITE_OUT))?;
        }
        let Some((class, family)) = super::models::family_behind(call, trace) else {
            let unknown = Value::unknown("a backbone that shardlens does not know", call.span);
            return Err(self.lack(
                event,
                "the layout from `get_layout_map`",
                &unknown,
                "write its rules out in a `LayoutMap`",
            ));
        };
        let Some(rules) = model::keras::stock_rules(family, names[0], names[1], event.basis) else {
            return Err(self.refuse(event, "AttributeError", BadCall::NoStockLayout { class }.at(call.span)));
        };
        match map.mesh.mesh.as_ref().filter(|mesh| names.iter().any(|name| mesh.size(name).is_none())) {
            Some(mesh) => {
                let (names, names_are_defaults) =
                    (names.map(str::to_owned), call.arguments.len() + call.keywords.len() == 1);
                let refusal = BadCall::StockAxes { mesh: mesh.clone(), names, names_are_defaults };
                Err(self.refuse(event, "AttributeError", refusal.at(call.span)))
            }
            None => Ok(rules),
        }
    }
}
