//! Turns the layer lines of a torch family into modules and parameters.

use std::sync::Arc;

use super::ModelClass;
use crate::error::{Error, Result};
use crate::maps::HashSet;
use crate::model::family::{Builder, Line, Value};
use crate::model::{DType, Layer, LayerKind, Part, Role, Variable};

/// Transformers' activations that have no parameters, each with its class.
const ACTIVATIONS: &[(&str, &str)] = &[
    ("silu", "SiLUActivation"),
    ("gelu", "GELUActivation"),
    ("gelu_10", "ClippedGELUActivation"),
    ("gelu_accurate", "AccurateGELUActivation"),
    ("gelu_fast", "FastGELUActivation"),
    ("gelu_new", "NewGELUActivation"),
    ("gelu_python", "GELUActivation"),
    ("gelu_python_tanh", "GELUTanh"),
    ("gelu_pytorch_tanh", "GELUTanh"),
    ("hardswish", "Hardswish"),
    ("laplace", "LaplaceActivation"),
    ("leaky_relu", "LeakyReLU"),
    ("linear", "LinearActivation"),
    ("mish", "MishActivation"),
    ("quick_gelu", "QuickGELUActivation"),
    ("relu", "ReLU"),
    ("relu2", "ReLUSquaredActivation"),
    ("relu6", "ReLU6"),
    ("sigmoid", "Sigmoid"),
    ("sqrtsoftplus", "SqrtSoftplusActivation"),
    ("swish", "SiLU"),
    ("tanh", "Tanh"),
];

#[derive(Clone, Default)]
pub(super) struct Modules {
    pub layers: Vec<Layer>,
    pub variables: Vec<Variable>,
    pub class: ModelClass,
    /// What the family says that it cannot know.
    pub caveats: Vec<String>,
    /// For each open line, the module that the lines under it belong to.
    enclosing: Vec<Option<usize>>,
    class_names: HashSet<Arc<str>>,
}

impl Builder for Modules {
    fn open(&mut self, line: &Line) -> Result<()> {
        let parent = self.parent();
        let texts = || line.arguments.iter().map(|text| text.text().map(str::to_owned)).collect::<Result<Vec<_>>>();
        let before = self.layers.len();
        match line.keyword {
            "module" if line.name.is_empty() => {}
            "module" => self.module(line, LayerKind::Other, "", Vec::new())?,
            "activation" => self.module(line, LayerKind::Other, activation(line.argument(0)?)?, Vec::new())?,
            "linear" => self.linear(line)?,
            "embedding" => self.embedding(line)?,
            "norm" | "convolution" => self.filter(line)?,
            "experts" => {
                self.module(line, LayerKind::Experts, "", vec![if flag(line, "transposed")? { 1 } else { 2 }])?;
            }
            "parameter" => self.bare_parameter(line, parent)?,
            "style" => self.class.tp_plan.push((self.path(line), line.argument(0)?.text()?.to_owned())),
            "no_split" => self.class.no_split.extend(texts()?),
            "float32" if line.flag("strict") => self.class.always_float32.extend(texts()?),
            "float32" => self.class.float32_under_float16.extend(texts()?),
            "caveat" => self.caveats.extend(texts()?),
            other => return Err(Error::new(format!("torch families have no `{other}` line"))),
        }
        self.enclosing.push(if self.layers.len() > before { Some(before) } else { parent });
        Ok(())
    }

    fn close(&mut self, _line: &Line) -> Result<()> {
        self.enclosing.pop();
        Ok(())
    }
}

impl Modules {
    fn parent(&self) -> Option<usize> {
        self.enclosing.last().copied().flatten()
    }

    fn path(&self, line: &Line) -> String {
        line.path(self.parent().and_then(|parent| self.layers.get(parent)).map_or("", |parent| &parent.path), ".")
    }

    fn module(&mut self, line: &Line, kind: LayerKind, usual_class: &str, contracts: Vec<usize>) -> Result<()> {
        line.allow(&["job", "bias", "tied", "transposed"])?;
        let parent = self.parent().and_then(|parent| self.layers.get_mut(parent));
        if let Some(parent) = parent.filter(|parent| parent.kind == LayerKind::Other) {
            parent.kind = LayerKind::Container;
        }
        let name = if line.class.is_empty() { usual_class } else { &line.class };
        let class = self.class_names.get(name).cloned().unwrap_or_else(|| name.into());
        self.class_names.insert(class.clone());
        let path = self.path(line);
        self.layers.push(Layer { path, class, kind, job: line.job()?, contracts, lora_scale: None });
        Ok(())
    }

    fn linear(&mut self, line: &Line) -> Result<()> {
        let (input, output) = (line.argument(0)?.size()?, line.argument(1)?.size()?);
        let (shape, contracted) = if flag(line, "transposed")? { ([input, output], 0) } else { ([output, input], 1) };
        self.module(line, LayerKind::Linear, "Linear", vec![contracted])?;
        self.weight_and_bias(line, shape.into_iter().unzip(), output)
    }

    fn embedding(&mut self, line: &Line) -> Result<()> {
        let (rows, width) = (line.argument(0)?.size()?, line.argument(1)?.size()?);
        self.module(line, LayerKind::Embedding, "Embedding", vec![0])?;
        self.weight_and_bias(line, [rows, width].into_iter().unzip(), width)
    }

    /// A norm or a convolution, whose bias is as long as its weight's first dimension.
    fn filter(&mut self, line: &Line) -> Result<()> {
        let (shape, roles) = line.argument(0)?.shape()?;
        let output = shape.iter().copied().zip(roles.iter().copied()).next().unwrap_or((1, Role::Other));
        let kind = if line.keyword == "norm" { LayerKind::Norm } else { LayerKind::Convolution };
        self.module(line, kind, "", (1..shape.len()).collect())?;
        self.weight_and_bias(line, (shape, roles), output)
    }

    /// Gives the newest module the parameters that its line asks for.
    fn weight_and_bias(&mut self, line: &Line, weight: (Vec<u64>, Vec<Role>), output: (u64, Role)) -> Result<()> {
        let layer = self.layers.len().saturating_sub(1);
        if !flag(line, "tied")? {
            self.parameter(layer, "weight", weight, Part::Weight);
        }
        if flag(line, "bias")? {
            self.parameter(layer, "bias", (vec![output.0], vec![output.1]), Part::Bias);
        }
        Ok(())
    }

    fn bare_parameter(&mut self, line: &Line, owner: Option<usize>) -> Result<()> {
        line.allow(&["part"])?;
        let part = match line.field("part").map(Value::text).transpose()? {
            None => Part::Other,
            Some("weight") => Part::Weight,
            Some("bias") => Part::Bias,
            Some(other) => return Err(Error::new(format!("`{other}` is not a part"))),
        };
        let owner = owner.ok_or_else(|| Error::new("a parameter needs a module"))?;
        self.parameter(owner, &line.name, line.argument(0)?.shape()?, part);
        Ok(())
    }

    fn parameter(&mut self, layer: usize, name: &str, (shape, roles): (Vec<u64>, Vec<Role>), part: Part) {
        let path = [self.layers.get(layer).map_or("", |owner| &owner.path), name].join(".");
        self.variables.push(Variable { path, shape, roles, dtype: DType::Float32, trainable: true, part, layer });
    }
}

/// A field that must be a truth value, so that a config's `"false"` does not pass for true.
fn flag(line: &Line, name: &str) -> Result<bool> {
    match line.field(name) {
        None | Some(Value::Bool(_) | Value::Int(0 | 1, _)) => Ok(line.flag(name)),
        Some(other) => Err(Error::new(format!("{} is not true or false", crate::words::code(other.to_json())))),
    }
}

fn activation(name: &Value) -> Result<&'static str> {
    let name = name.text()?;
    let class = ACTIVATIONS.iter().find(|(known, _)| *known == name).map(|(_, class)| *class);
    class.ok_or_else(|| Error::new(format!("the activation {} is not known", crate::words::code(name))))
}
