//! A grid of devices with named axes.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::{limits, words};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub name: String,
    pub size: u64,
}

/// Devices are numbered in row-major order. A mesh that exists is valid, and is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mesh(Arc<[Axis]>);

impl Mesh {
    pub fn new<S: Into<String>>(axes: impl IntoIterator<Item = (S, u64)>) -> Result<Self> {
        let axes: Vec<_> = axes.into_iter().map(|(name, size)| Axis { name: name.into(), size }).collect();
        if axes.is_empty() {
            return Err(Error::new("a mesh needs at least one axis"));
        }
        limits::NESTING.check(axes.len() as u64, "the mesh's number of axes")?;
        for (index, axis) in axes.iter().enumerate() {
            if axis.size == 0 {
                return Err(Error::new(format!("the mesh axis {} has no devices", words::code(&axis.name))));
            }
            if axes[..index].iter().any(|other| other.name == axis.name) {
                return Err(Error::new(format!("the mesh has two axes called {}", words::code(&axis.name))));
            }
        }
        limits::DEVICES.check(axes.iter().fold(1, |n, axis| axis.size.saturating_mul(n)), "the mesh")?;
        Ok(Self(axes.into()))
    }

    pub fn axes(&self) -> &[Axis] {
        &self.0
    }

    pub fn devices(&self) -> u64 {
        self.0.iter().map(|axis| axis.size).product()
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|axis| axis.name == name).map(|axis| axis.size)
    }

    /// The product of the sizes of those of `names` that the mesh has.
    pub fn extent(&self, names: &[String]) -> u64 {
        names.iter().filter_map(|name| self.size(name)).fold(1, u64::saturating_mul)
    }

    /// A device's position along `names` taken together, the first varying slowest.
    pub fn position(&self, device: u64, names: &[String]) -> u64 {
        names.iter().fold(0, |position, name| {
            let Some(index) = self.0.iter().position(|axis| axis.name == *name) else { return position };
            let stride: u64 = self.0[index + 1..].iter().map(|axis| axis.size).product();
            let size = self.0[index].size;
            position.saturating_mul(size).saturating_add(device / stride % size)
        })
    }
}

/// `batch=1,model=8`
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&words::join(self.0.iter().map(|axis| format!("{}={}", axis.name, axis.size)), ","))
    }
}

impl FromStr for Mesh {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let axis = |part: &str| {
            let (name, size) = part.split_once('=')?;
            Some((name.trim().to_owned(), size.trim().parse().ok()?)).filter(|(name, _)| !name.is_empty())
        };
        let axes: Option<Vec<_>> = text.split(',').map(axis).collect();
        Self::new(
            axes.ok_or_else(|| {
                Error::new(format!("a mesh is written like batch=1,model=8, not {}", words::code(text)))
            })?,
        )
    }
}
