//! What each optimizer keeps for a trainable variable.

/// Tensors of the variable's own shape that an optimizer keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slots {
    pub count: u64,
    /// The width of a quantized slot. Others follow their variable.
    pub bits: Option<u64>,
    /// Whether bitsandbytes moves the slots to the host when the device is short.
    pub is_paged: bool,
    /// Whether an update makes no temporary as large as a slot.
    pub is_fused: bool,
}

/// By a part of the name, the first match counting. Each has its default settings: SGD has no momentum.
static COUNTS: &[(&str, u64)] = &[
    ("ademamix", 3),
    ("adam", 2),
    ("lamb", 2),
    ("adadelta", 2),
    ("ftrl", 2),
    ("adagrad", 1),
    ("rmsprop", 1),
    ("lion", 1),
    ("muon", 1),
    ("momentum", 1),
    ("sgd", 0),
    ("lomo", 0),
];

impl Slots {
    pub const ADAM: Self = Self { count: 2, bits: None, is_paged: false, is_fused: false };

    /// `name` is in lower case. `None` for an optimizer that is not known, or whose state has another shape.
    pub fn of(name: &str, is_keras: bool) -> Option<Self> {
        let has = |part: &str| name.contains(part);
        if has("galore") || has("apollo") {
            return None;
        }
        // Adafactor factors its second moment, but Keras also allocates it in full.
        let adafactor = has("adafactor").then_some(u64::from(is_keras));
        let count = adafactor.or_else(|| COUNTS.iter().find(|(part, _)| has(part)).map(|(_, count)| *count))?;
        let widths = [("8bit", 8), ("bnb", 8), ("4bit", 4), ("32bit", 32)];
        let bits = widths.iter().find(|(part, _)| has(part)).map(|(_, bits)| *bits);
        Some(Self { count, bits, is_paged: has("paged"), is_fused: bits.is_some() || has("paged") || has("fused") })
    }
}
