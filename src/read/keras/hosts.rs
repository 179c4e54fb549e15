//! Keras on several hosts: how many processes there are, and how they share the data.

use super::objects::Distribution;
use super::script::samples;
use super::{Reader, names, training};
use crate::basis::{Aspects, Gap};
use crate::help::Ask;
use crate::model::keras;
use crate::python::{Call, CallId, Trace, Value};
use crate::read::environment::Environment;
use crate::read::facts;
use crate::run::layouts::{BadCall, KerasRun};
use crate::run::{Fact, Step, Unknown, Voice};
use crate::versions::{HOSTS_PER_REPLICA, HUB_FEEDS_GRAIN, OWN_DATA_SHARDS};

const VARIABLE: &str = "KERAS_DISTRIBUTION_NUM_PROCESSES";
const GIVE_HOSTS: Ask = Ask::new("value", "the number of hosts").like("KERAS_DISTRIBUTION_NUM_PROCESSES=4");

/// The number of processes that a call joins, unless it is some other call.
pub(in crate::read) fn joined_by(call: &Call, environment: Environment) -> Fact<u64> {
    let trace = environment.trace;
    let is_of_keras = call.owner() == "distribution" && names::calls(call, &["initialize"], trace);
    if !is_of_keras && !call.callee.is("jax.distributed.initialize") {
        return Fact::Absent;
    }
    let given = facts::fact(trace, call.argument(1, "num_processes").or(call.hidden.as_ref()), training::number);
    let outer = environment.last(VARIABLE, |text| text.trim().parse().ok().filter(|count| *count > 0));
    match (given, call.at.doubts.first()) {
        (Fact::Known(count, origin), None) => Fact::Known(count, origin),
        _ if outer.value().is_some() => outer,
        (_, Some(doubt)) => Fact::Unknown(Unknown { cause: trace.cause(&doubt.value), span: doubt.span }),
        (given, None) => given.or_else(|| Fact::Unknown(Unknown { cause: "the cluster".to_owned(), span: call.span })),
    }
}

impl Reader<'_> {
    /// Whether Keras cuts the data into a share for each host. If not, each host brings its own.
    fn shares_data(&self, id: CallId, distribution: &Distribution) -> Fact<bool> {
        let mut stores = self.trace.stores.iter();
        match stores.rfind(|store| store.target.root == Some(id) && store.target.path == "auto_shard_dataset") {
            _ if !self.basis.has(&OWN_DATA_SHARDS) => Fact::Absent,
            Some(store) => {
                self.unless_conditional(facts::fact(self.trace, Some(&store.value), Value::truth), &store.at)
            }
            None => distribution.shares_data.clone(),
        }
    }

    /// What `hosts` processes make of the calls that are `fed` data, under a distribution of so many model replicas.
    pub(super) fn follow_hosts(
        &self,
        hosts: &Fact<u64>,
        (id, distribution, replicas): (CallId, &Distribution, u64),
        fed: &[&Call],
        step: &mut Step,
        run: &mut KerasRun,
    ) {
        let (trace, basis) = (self.trace, self.basis);
        if let Fact::Known(count, origin) = *hosts {
            basis.assume(&format!("${VARIABLE}"), count, origin);
            if distribution.map.is_some() && count > replicas && count % replicas != 0 && basis.has(&HOSTS_PER_REPLICA)
            {
                run.refusals.push(BadCall::HostsPerReplica { hosts: count, replicas }.at(trace.calls[id].span));
            }
        }
        let mut lack = |affects, what: &str, Unknown { cause, span }: &Unknown, help: Ask| {
            basis.open(Gap::new(affects, format!("{what}, which depends on {cause}")).at(*span).help(help));
            run.batches = None;
        };
        match (self.shares_data(id, distribution), hosts) {
            _ if fed.is_empty() => {}
            (Fact::Unknown(unknown), _) => {
                lack(Aspects::STEP, "whether Keras shares the data among the hosts", &unknown, Ask::VALUE)
            }
            (Fact::Known(false, _), Fact::Known(count, _)) => {
                run.feeders = replicas.min(*count);
                step.batch_size.claim(
                    Voice::Engine,
                    step.batch_size.by(Voice::Trainer).map(|size| size.saturating_mul(run.feeders)),
                );
            }
            (Fact::Known(false, _), Fact::Unknown(unknown)) => {
                lack(Aspects::STEP, "the number of hosts, each with a batch of its own", unknown, GIVE_HOSTS)
            }
            _ => fed.iter().for_each(|call| self.check_shared_data(call, hosts, run)),
        }
    }

    /// Keras can share out only a dataset.
    fn check_shared_data(&self, call: &Call, hosts: &Fact<u64>, run: &mut KerasRun) {
        let Some(data) = call.argument(0, "x").or(call.hidden.as_ref()) else { return };
        // A task of KerasHub makes a dataset of arrays, and from 0.32 one of Grain's where that is installed.
        let made = self.made.map(|id| &self.trace.calls[id]);
        let is_task =
            made.is_none_or(|made| made.name() == "from_preset" && keras::kind_of(made.owner()) != Some("Backbone"));
        let gap = |what: &str| Gap::new(Aspects::ACCEPTANCE, what).at(call.span);
        match (Data::of(data, self.trace), hosts) {
            (Data::Dataset, _) => {}
            (Data::Arrays, _) if is_task && !self.basis.has(&HUB_FEEDS_GRAIN) => {}
            (Data::Arrays, Fact::Known(hosts, _)) if !is_task && call.callee.root == self.made => {
                run.refusals.push(BadCall::UnsharedData { hosts: *hosts }.at(call.span));
            }
            (_, Fact::Known(..)) => {
                let gap =
                    gap("whether this data reaches Keras as a `tf.data.Dataset`, which it needs on several hosts");
                self.basis.open(gap.help("pass one, or give each host its own share with `auto_shard_dataset=False`"));
            }
            _ => self.basis.open(
                gap("whether there are several hosts, on which Keras needs a `tf.data.Dataset`").help(GIVE_HOSTS),
            ),
        }
    }
}

enum Data {
    Arrays,
    Dataset,
    Other,
}

impl Data {
    fn of(data: &Value, trace: &Trace) -> Self {
        let first = trace.lineage(data.result_of()).take(50).last().map(|id| &trace.calls[id]);
        let mut path = first.map_or("", |call| &call.callee.path).split('.');
        match (path.next(), path.next()) {
            (Some("tensorflow" | "tf"), Some("data")) | (Some("tensorflow_datasets" | "tfds"), _) => Self::Dataset,
            (Some("numpy"), _) => Self::Arrays,
            _ if samples(trace, data).is_some() || data.items().is_some() => Self::Arrays,
            _ => Self::Other,
        }
    }
}
