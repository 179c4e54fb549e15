//! The parts of the playground that an element can show.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::web) enum Panel {
    Rules,
    Fields,
    Verdict,
    Findings,
    Table,
    Picture,
    Memory,
    Proof,
}

/// As the `show` attribute has them.
pub(super) const NAMES: [(&str, Panel); 8] = [
    ("rules", Panel::Rules),
    ("fields", Panel::Fields),
    ("verdict", Panel::Verdict),
    ("findings", Panel::Findings),
    ("table", Panel::Table),
    ("picture", Panel::Picture),
    ("memory", Panel::Memory),
    ("proof", Panel::Proof),
];

/// A set of panels. The default has them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::web) struct Panels(u8);

impl Default for Panels {
    fn default() -> Self {
        Self::of(NAMES.map(|(_, panel)| panel))
    }
}

impl Panels {
    pub fn of(panels: impl IntoIterator<Item = Panel>) -> Self {
        panels.into_iter().fold(Self(0), Self::with)
    }

    pub fn with(self, panel: Panel) -> Self {
        Self(self.0 | 1 << panel as u8)
    }

    pub fn without(self, panel: Panel) -> Self {
        Self(self.0 & !(1 << panel as u8))
    }

    pub fn has(self, panel: Panel) -> bool {
        self.with(panel) == self
    }

    pub fn has_variables(self) -> bool {
        self.has(Panel::Table) || self.has(Panel::Picture)
    }

    /// Whether any of them needs a model that has been placed.
    pub fn has_details(self) -> bool {
        self.has_variables() || self.has(Panel::Memory) || self.has(Panel::Proof)
    }
}
