//! Joins the modules that a script [builds itself](crate::read::torch::own) to the networks.
//!
//! A tree gets a network when the script first treats it as a model. Before the tree changes, what has been done to that
//! network is written into its parameters, so a layer that comes later is not frozen with the rest.

use std::rc::Rc;

use super::{Change, Handle, Member, Objects, receiver};
use crate::basis::{Aspects, Gap};
use crate::parts;
use crate::python::{self, Call, CallId, Callback, External, Reply, Store, Surroundings, Trace, Value};
use crate::read::harmless::lists;
use crate::read::torch::loading::{Inputs, Load};
use crate::read::torch::own::{Entry, Id};
use crate::run::Fact;
use crate::source::Span;

/// Methods of a module that change nothing that is checked.
const QUIET: &str = "flatten_parameters reset_parameters _reset_parameters register_load_state_dict_post_hook compile";

impl Objects {
    /// The member of a network that lies at `path` from one of the script's own modules.
    pub(super) fn own_member(&self, root: Option<CallId>, path: &str) -> Option<Member> {
        let (start, rest) = self.own.start(root, path)?;
        let (top, base) = self.own.place(start);
        let (network, _) = self.own.nodes[top].network?;
        Some(Handle { network, base, ..Handle::default() }.member(super::after(rest, "super").unwrap_or(rest)))
    }

    /// Gives the tree of a value a network, which shows it as it is now.
    pub(super) fn enlist(&mut self, value: &External, trace: &Trace, inputs: &Inputs) {
        let Some((start, _)) = self.own.start(value.root, &value.path) else { return };
        let top = self.own.place(start).0;
        let node = &self.own.nodes[top];
        let network = match node.network {
            Some((_, true)) => return,
            Some((network, _)) => network,
            None if node.holds_model
                || node.parameter.is_some()
                || (node.object.is_none() && self.own.size(top) == 0) =>
            {
                return;
            }
            None => {
                let time = node.time;
                let mut load = Load::unseen(trace, inputs);
                load.own = Some(Rc::default());
                self.networks.push(super::Network::new(load, time, &trace.calls[time].at));
                self.networks.len() - 1
            }
        };
        // A script that changes a large tree and asks about it in turn is answered only so often.
        self.work += self.own.within(top).len() as u64 / 4;
        let (has_ended, is_affordable) = (trace.steps > 0, self.work < crate::limits::STEPS.most / 2);
        if has_ended || is_affordable {
            self.networks[network].rebase(Rc::new(parts::pytorch(|| self.own.flatten(top, trace))));
        }
        self.own.nodes[top].network = Some((network, is_affordable));
    }

    /// The tops of the trees that may be the script's model: not those that an object which we do not follow holds.
    fn own_models(&self, trace: &Trace) -> Vec<Id> {
        let is_free = |top: &Id| {
            let node = &self.own.nodes[*top];
            let at = &trace.calls[node.time].at;
            node.network.is_some_and(|(network, _)| self.networks[network].reached.is_some())
                || (at.function.as_deref() != Some("__init__") && (node.object.is_some() || !at.uncalled))
        };
        self.own.tops().filter(is_free).collect()
    }

    pub fn has_own_model(&self, trace: &Trace) -> bool {
        !self.own_models(trace).is_empty()
    }

    /// Once the script has ended, brings the networks up to date, and leaves only those that may be its model.
    pub(super) fn enlist_all(&mut self, trace: &Trace, inputs: &Inputs) {
        let models = self.own_models(trace);
        for id in 0..self.own.nodes.len() {
            let is_used = self.own.nodes[id].network.is_some_and(|(network, _)| self.networks[network].is_adapted());
            match models.iter().rev().take(16).any(|model| *model == id) || is_used {
                true => self.enlist(&self.own.external(id), trace, inputs),
                false => self.dismiss(id),
            }
        }
    }

    /// Takes its network from a node that is no model by itself.
    fn dismiss(&mut self, id: Id) {
        let Some((index, _)) = self.own.nodes[id].network.take() else { return };
        let network = &mut self.networks[index];
        if let Some(step) =
            network.steps.iter().find(|step| matches!(step.change, Change::Switch(..) | Change::Cast(..)))
        {
            let gap = Gap::new(Aspects::TRAINING.and(Aspects::PRECISION), "what this does to a part of the model");
            self.own.nodes[id].gaps.push(gap.at(step.span));
        }
        (network.steps, network.starts, network.reached) = Default::default();
        network.rebase(Rc::default());
    }

    /// Makes a node's tree ready for a change, unless it has an adapter or has been trained.
    fn unlock(&mut self, id: Id) -> bool {
        let (top, own) = (self.own.place(id).0, &mut self.own);
        let Some((index, _)) = own.nodes[top].network else { return true };
        let network = &mut self.networks[index];
        if network.is_adapted() || !network.starts.is_empty() {
            return false;
        }
        own.nodes[top].network = Some((index, false));
        network.settle(|change| {
            let (path, flag, dtype) = match change {
                Change::Switch(Some(path), Some(on)) => (path, Some(*on), None),
                Change::Cast(path, Fact::Known(dtype, _)) => (path, None, Some(*dtype)),
                _ => return false,
            };
            let Some(node) = own.below(top, path) else { return false };
            for id in own.within(node) {
                if let Some(parameter) = &mut own.nodes[id].parameter {
                    (parameter.trainable, parameter.dtype) =
                        (flag.unwrap_or(parameter.trainable), dtype.unwrap_or(parameter.dtype));
                }
            }
            true
        });
        true
    }

    /// Says whether the entry could be followed.
    fn enter(&mut self, holder: Id, entry: &Entry, must_be_member: bool, at: &Surroundings, trace: &Trace) -> bool {
        let value = entry.1.as_external();
        let member = value.and_then(|value| self.own.find(value));
        let is_replaced = entry.0.as_ref().is_some_and(|name| self.own.nodes[holder].members.contains_key(name));
        if !self.unlock(holder) {
            return member.is_none() && !is_replaced && !must_be_member;
        }
        let holds_model = match member {
            Some(member) => !self.unlock(member) || self.own.nodes[member].holds_model,
            None => value.and_then(|value| self.member(value)).is_some_and(|model| {
                !model.is_aside() && (model.handle.is_peft || self.networks[model.handle.network].load.own.is_none())
            }),
        };
        parts::pytorch(|| self.own.enter(holder, entry, must_be_member, at, trace));
        if holds_model {
            let top = self.own.place(holder).0;
            self.own.nodes[top].holds_model = true;
            self.dismiss(top);
        } else if let Some(member) = member {
            self.dismiss(member);
        }
        true
    }

    /// Says whether the assignment was to one of the script's own modules, and is dealt with.
    pub fn own_store(&mut self, store: &Store, trace: &Trace, inputs: &Inputs) -> bool {
        let (path, name) = store.target.path.rsplit_once('.').unwrap_or(("", &store.target.path));
        let owner = External { root: store.target.root, path: path.to_owned() };
        let holder = self.own.find(&owner).filter(|holder| self.own.nodes[*holder].parameter.is_none());
        // On a module, `requires_grad` is a plain attribute.
        let is_done = holder.is_some_and(|holder| {
            self.enter(holder, &(Some(name.into()), store.value.clone()), false, &store.at, trace)
        });
        if !is_done {
            self.enlist(&owner, trace, inputs);
        }
        is_done
    }

    /// What the call gives, if it makes or edits one of the script's own modules, or looks into a container.
    pub fn own_call(&mut self, id: CallId, trace: &Trace, inputs: &Inputs) -> Option<Reply> {
        let call = Some(&trace.calls[id]).filter(|_| inputs.follows_modules())?;
        if call.name() == "deepcopy" {
            call.arguments
                .first()
                .and_then(|module| self.own.find(module.as_external()?))
                .filter(|module| self.unlock(*module))?;
        }
        let made = self.own.make(id, trace);
        let reply = made
            .or_else(|| self.own.find(&receiver(call)))
            .and_then(|node| parts::pytorch(|| self.own_method(node, made.is_some(), id, trace)));
        if reply.is_some() {
            self.claimed.insert(id);
        } else if !self.own.nodes.is_empty() && !call.name().is_empty() && !call.callee.path.contains("nn.init.") {
            let given = call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value));
            given
                .filter_map(Value::as_external)
                .chain([&receiver(call)])
                .for_each(|value| self.enlist(value, trace, inputs));
        }
        reply
    }

    fn own_method(&mut self, node: Id, is_constructor: bool, id: CallId, trace: &Trace) -> Option<Reply> {
        let call = &trace.calls[id];
        let itself = Reply::Value(self.own.value(node, call.span));
        if let Some(entries) = self.own.entries_of(node, call, is_constructor && call.name() != "deepcopy") {
            return entries.iter().all(|entry| self.enter(node, entry, true, &call.at, trace)).then_some(itself);
        }
        let (own, span) = (&self.own, call.span);
        let members = || {
            own.nodes[node]
                .members
                .iter()
                .map(|(name, member)| (Value::str(name.clone(), span), own.value(*member, span)))
        };
        let is_dict = own.nodes[node].base.ends_with("Dict");
        Some(Reply::Value(match (call.name(), &call.arguments[..]) {
            _ if is_constructor => return Some(itself),
            ("__getitem__", [key]) => match key.as_int() {
                Some(index) => own.value(*own.member_at(node, index)?.1, span),
                None => own.value(*own.nodes[node].members.get(key.as_str()?)?, span),
            },
            ("get_submodule" | "get_parameter", [path]) => own.value(own.below(node, path.as_str()?)?, span),
            ("__contains__", [key]) if is_dict => {
                python::boolean(own.nodes[node].members.contains_key(key.as_str()?), span)
            }
            ("keys", []) if is_dict => Value::list(members().map(|(name, _)| name).collect(), span),
            ("values", []) if is_dict => Value::list(members().map(|(_, member)| member).collect(), span),
            ("items", []) if is_dict => {
                Value::list(members().map(|pair| Value::tuple(<[_; 2]>::from(pair).into(), span)).collect(), span)
            }
            ("apply", [_]) => {
                let modules = own.within(node).into_iter().filter(|id| own.nodes[*id].parameter.is_none());
                self.applying.push((id, node, modules.collect()));
                return self.own_resume(id, trace);
            }
            ("register_buffer", _) => {
                let gap = Gap::new(Aspects::NONE, "the memory of buffers, which are not parameters").at(span);
                self.own.nodes[node].gaps.push(gap);
                return Some(Reply::Opaque);
            }
            (name, _) => return lists(QUIET, name).then_some(Reply::Opaque),
        }))
    }

    /// The next call of the function that `apply` is given, which meets children before their parents.
    pub fn own_resume(&mut self, id: CallId, trace: &Trace) -> Option<Reply> {
        self.applying.truncate(self.applying.iter().rposition(|(call, ..)| *call == id)? + 1);
        let (Call { arguments, span, .. }, (_, top, modules)) = (&trace.calls[id], self.applying.last_mut()?);
        let Some(next) = modules.pop() else { return Some(Reply::Value(self.own.value(*top, *span))) };
        let (callee, arguments) = (arguments.first()?.clone(), vec![self.own.value(next, *span)]);
        Some(Reply::Call(Callback { callee, method: None, arguments, keywords: Vec::new() }))
    }

    pub fn own_attribute(
        &mut self,
        owner: &External,
        name: &str,
        span: Span,
        trace: &Trace,
        inputs: &Inputs,
    ) -> Option<Value> {
        let node = self.own.find(owner)?;
        if let Some(member) = self.own.below(node, name).filter(|_| name != "super") {
            return Some(self.own.value(member, span));
        }
        match (name, &self.own.nodes[node]) {
            ("bias" | "weight", own) if own.parameter.is_none() && &*own.base != "Module" && own.gaps.is_empty() => {
                return Some(Value::new(python::Kind::None, span));
            }
            (_, own) if own.parameter.is_some() && lists("dtype ndim requires_grad shape", name) => {
                self.enlist(owner, trace, inputs)
            }
            _ => {}
        }
        self.own.setting(node, name).filter(|value| value.as_int().is_some()).cloned()
    }

    /// What iterating one of the script's own containers yields.
    pub(super) fn own_items(&self, value: &External) -> Option<Vec<Value>> {
        let id = self.own.find(value)?;
        let (node, span) = (&self.own.nodes[id], Span::default());
        let members = Some(&node.members).filter(|_| !node.gaps.iter().any(|gap| gap.is_needed))?;
        match self.own.is_list(id) {
            true => Some(members.values().map(|member| self.own.value(*member, span)).collect()),
            false => {
                node.base.ends_with("Dict").then(|| members.keys().map(|name| Value::str(name.clone(), span)).collect())
            }
        }
    }

    /// The value that stands for a member of a tree wherever it is moved, if this is one.
    pub(super) fn lasting(&self, value: Value) -> Value {
        value
            .as_external()
            .and_then(|member| self.own.find(member))
            .map_or(value.clone(), |id| self.own.value(id, value.span))
    }

    /// A node that is what it was made as: not one that PEFT may have wrapped.
    fn unwrapped(&self, value: &External) -> Option<Id> {
        let id = self.own.find(value)?;
        let network = self.own.nodes[self.own.place(id).0].network;
        network.is_none_or(|(network, _)| !self.networks[network].is_adapted()).then_some(id)
    }

    pub fn own_is_instance(&self, value: &External, class: &External, trace: &Trace) -> Option<bool> {
        self.own.is_instance(self.unwrapped(value)?, class, trace)
    }

    pub fn own_has_attribute(&self, owner: &External, name: &str) -> Option<bool> {
        let node = &self.own.nodes[self.unwrapped(owner)?];
        let is_answered = node.parameter.is_none() && node.gaps.is_empty() && !lists(MODULE_ATTRIBUTES, name);
        node.members
            .contains_key(name)
            .then_some(true)
            .or((is_answered && &*node.base == "Module" && !name.starts_with('_')).then_some(false))
    }

    /// The script's object that a module is, or is a copy of.
    pub fn own_object(&self, value: &External) -> Option<CallId> {
        let of_member = || {
            let member = self.member(value)?;
            let top = self.own.start(Some(self.networks[member.handle.network].time), "")?.0;
            self.own.below(top, &member.path).filter(|_| self.networks[member.handle.network].load.own.is_some())
        };
        let node = &self.own.nodes[self.own.find(value).or_else(of_member)?];
        Some(node.object.unwrap_or(node.time))
    }

    pub fn is_own(&self, value: &External) -> bool {
        self.own.find(value).is_some()
    }

    pub fn is_tensor(&self, id: CallId) -> bool {
        self.own.is_tensor(id)
    }
}

/// What a plain module has that a script may ask for, and what wrappers and libraries add to one.
const MODULE_ATTRIBUTES: &str = "apply buffers children compile cpu cuda eval forward load_state_dict module modules \
    named_children named_modules named_parameters no_sync parameters state_dict to train training zero_grad";
