//! Hash tables with a quick hasher. A check looks up each of a model's paths many times, and the standard library's
//! hasher took a tenth of it.

use foldhash::fast::RandomState;
pub(crate) use foldhash::{HashMap, HashSet};

pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, RandomState>;
pub(crate) type IndexSet<T> = indexmap::IndexSet<T, RandomState>;
