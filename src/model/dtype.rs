//! Element types and their sizes.

use std::fmt;

macro_rules! dtypes {
    ($($id:ident $bits:literal $name:literal $($alias:literal)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum DType { $($id),* }

        impl DType {
            pub fn name(self) -> &'static str {
                match self { $(Self::$id => $name),* }
            }

            pub fn bits(self) -> u64 {
                match self { $(Self::$id => $bits),* }
            }

            /// Reads a name as Keras, NumPy, torch or safetensors writes it, with any module prefix.
            pub fn parse(text: &str) -> Option<Self> {
                match text.rsplit('.').next()?.trim().to_lowercase().as_str() {
                    $($name $(| $alias)* => Some(Self::$id),)*
                    _ => None,
                }
            }
        }
    };
}

dtypes! {
    Float64 64 "float64" "f64" "double";
    Float32 32 "float32" "f32" "fp32" "float";
    Float16 16 "float16" "f16" "fp16" "half";
    BFloat16 16 "bfloat16" "bf16";
    Float8 8 "float8" "float8_e4m3fn" "float8_e5m2" "f8_e4m3" "f8_e5m2";
    Int64 64 "int64" "i64" "long";
    Int32 32 "int32" "i32";
    UInt32 32 "uint32" "u32";
    Int16 16 "int16" "i16";
    Int8 8 "int8" "i8";
    UInt8 8 "uint8" "u8";
    Bool 8 "bool";
    Packed4 4 "4bit" "nf4" "fp4";
}

impl DType {
    /// Whether a model can be trained in it.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float64 | Self::Float32 | Self::Float16 | Self::BFloat16)
    }

    pub fn bytes(self, elements: u64) -> u64 {
        elements.saturating_mul(self.bits()).div_ceil(8)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How the base model's weights are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantization {
    Int8,
    Int4,
}

impl Quantization {
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_lowercase().as_str() {
            "int8" | "8bit" => Some(Self::Int8),
            "int4" | "4bit" | "nf4" | "fp4" => Some(Self::Int4),
            _ => None,
        }
    }
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Int8 { "int8" } else { "int4" })
    }
}
