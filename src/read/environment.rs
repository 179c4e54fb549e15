//! The environment variables that Keras and JAX read by themselves.

use super::facts;
use super::settings::Settings;
use crate::basis::Origin;
use crate::python::{Export, Trace, Value};
use crate::run::{Fact, Fraction, MEMORY_FRACTIONS, Unknown};
use crate::source::Span;

#[derive(Clone, Copy)]
pub(super) struct Environment<'a> {
    pub trace: &'a Trace,
    pub settings: &'a Settings<'a>,
}

impl<'a> Environment<'a> {
    /// The script's assignments to a variable, in order.
    pub fn exports(self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a Export> {
        self.trace.exports.iter().filter(move |export| *export.name == *name)
    }

    /// A variable as the options give it, else as `export` sets it, else as the shell does.
    pub fn read<T>(self, name: &str, export: Option<&Export>, parse: impl Fn(&str) -> Option<T>) -> Fact<T> {
        let read = |value: Option<&Value>| facts::fact(self.trace, value, |value| parse(value.as_str()?));
        if let Some(value) = self.settings.option(name, Span::default()).and_then(|text| parse(text.as_str()?)) {
            return Fact::Known(value, Origin::Option);
        }
        match export.map(|export| (export, export.at.doubts.first())) {
            Some((_, Some(doubt))) => {
                Fact::Unknown(Unknown { cause: self.trace.cause(&doubt.value), span: doubt.span })
            }
            Some((export, None)) => read(Some(&export.value)),
            None => read(self.settings.variable(name, Span::default()).as_ref()),
        }
    }

    /// A variable as it stands once the script has set it.
    pub fn last<T>(self, name: &'a str, parse: impl Fn(&str) -> Option<T>) -> Fact<T> {
        self.read(name, self.exports(name).next_back(), parse)
    }

    /// The share of a GPU that JAX may take.
    pub fn memory_fraction(self) -> Fact<Fraction> {
        match MEMORY_FRACTIONS.map(|variable| self.last(variable, |text| Fraction::parse(variable, text))) {
            [given @ Fact::Known(_, Origin::Option), _] => given,
            [old, new] => new.or_else(|| old),
        }
    }
}
