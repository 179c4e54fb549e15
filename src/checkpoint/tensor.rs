//! A tensor as a file describes it, and where its bytes lie.

/// An element type, by its name in safetensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Element {
    pub name: &'static str,
    pub bits: u64,
}

/// Each type with its size, torch's name for it and torch's storage class. Some have neither.
const ELEMENTS: &[(&str, u64, &str, &str)] = &[
    ("F64", 64, "float64", "DoubleStorage"),
    ("F32", 32, "float32", "FloatStorage"),
    ("F16", 16, "float16", "HalfStorage"),
    ("BF16", 16, "bfloat16", "BFloat16Storage"),
    ("C64", 64, "complex64", "ComplexFloatStorage"),
    ("I64", 64, "int64", "LongStorage"),
    ("I32", 32, "int32", "IntStorage"),
    ("I16", 16, "int16", "ShortStorage"),
    ("I8", 8, "int8", "CharStorage"),
    ("U64", 64, "uint64", ""),
    ("U32", 32, "uint32", ""),
    ("U16", 16, "uint16", ""),
    ("U8", 8, "uint8", "ByteStorage"),
    ("U8", 8, "", "UntypedStorage"),
    ("BOOL", 8, "bool", "BoolStorage"),
    ("F8_E4M3", 8, "float8_e4m3fn", ""),
    ("F8_E5M2", 8, "float8_e5m2", ""),
    ("F8_E4M3FNUZ", 8, "float8_e4m3fnuz", ""),
    ("F8_E5M2FNUZ", 8, "float8_e5m2fnuz", ""),
    ("F8_E8M0", 8, "float8_e8m0fnu", ""),
    ("F6_E2M3", 6, "", ""),
    ("F6_E3M2", 6, "", ""),
    ("F4", 4, "", ""),
];

impl Element {
    /// Reads any of a type's three names.
    pub fn parse(text: &str) -> Option<Self> {
        let row = ELEMENTS.iter().find(|(name, _, dtype, storage)| [*name, dtype, storage].contains(&text));
        row.filter(|_| !text.is_empty()).map(|&(name, bits, ..)| Self { name, bits })
    }

    pub fn is_float(self) -> bool {
        self.name.contains(['F', 'C'])
    }

    /// The bytes that a tensor of this shape takes, unless they overflow or end inside a byte.
    pub fn bytes(self, shape: &[u64]) -> Option<u64> {
        let bits = shape.iter().try_fold(self.bits, |bits, size| bits.checked_mul(*size))?;
        bits.is_multiple_of(8).then_some(bits / 8)
    }
}

/// Where a run of bytes starts in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Storage {
    At(u64),
    /// After the zip entry's own header, which stands here. Only a reader of the data needs its length.
    AfterZipHeader(u64),
    /// Compressed or big-endian, so it cannot be copied as it stands.
    Encoded,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tensor {
    pub name: String,
    pub shape: Vec<u64>,
    pub element: Element,
    pub storage: Storage,
    /// Elements of the storage before the tensor's first.
    pub offset: u64,
    /// Elements between neighbours in each dimension; `None` when they lie in row-major order.
    pub strides: Option<Vec<u64>>,
}

impl Tensor {
    /// Its size once written out. The readers have checked that it does not overflow.
    #[cfg_attr(not(command_line), expect(dead_code))]
    pub fn bytes(&self) -> u64 {
        self.element.bytes(&self.shape).unwrap_or(0)
    }
}

/// A shape as torch prints it: `[128, 32]`.
pub(crate) fn show(shape: &[u64]) -> String {
    format!("[{}]", crate::words::join(shape, ", "))
}
