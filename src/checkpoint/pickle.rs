//! Reads a pickle as data. An import stays a name and a call stays a record, so nothing is executed.

use super::fetch::number;
use crate::error::Error;
use crate::limits;
use crate::maps::HashMap;

/// An index into [`Pickle::objects`]. Objects may form cycles, so they never own each other.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) enum Object<'a> {
    /// Anything whose value cannot matter: `None`, floats, bytes, huge integers.
    Other,
    Int(i64),
    Str(&'a str),
    /// A tuple, list or set.
    Items(Vec<Id>),
    /// A name that would be imported, without its module.
    Global(&'a str),
    /// A reference to something outside the pickle, which is how torch names a storage.
    Persistent(Id),
    /// A dict, or the result of a call, with the keys and values that were put in it.
    Instance {
        call: Option<(Id, Id)>,
        entries: Vec<Id>,
        /// The attributes that were set afterwards.
        state: Option<Id>,
    },
}

#[derive(Debug)]
pub(super) enum Unreadable {
    /// The bytes ended before the pickle did.
    Ended,
    Failed(Error),
}

#[derive(Debug)]
pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    pub root: Id,
    /// The bytes after it.
    pub rest: &'a [u8],
}

impl<'a> Pickle<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let pickle = Self { objects: Vec::new(), root: 0, rest: bytes };
        let mut machine = Machine { pickle, stack: Vec::new(), marks: Vec::new(), memo: HashMap::default() };
        for _ in 0..limits::STEPS.most {
            match machine.number(1)? as u8 {
                b'.' => return Ok(Self { root: machine.pop()?, ..machine.pickle }),
                opcode => machine.step(opcode)?,
            }
        }
        Err(Unreadable::Failed(Error::past(&limits::STEPS, "the pickle")))
    }

    pub fn get(&self, id: Id) -> &Object<'a> {
        self.objects.get(id).unwrap_or(&Object::Other)
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.objects.len()
    }

    pub fn count(&self, id: Id) -> Option<u64> {
        if let Object::Int(number) = self.get(id) { u64::try_from(*number).ok() } else { None }
    }

    /// A string, or the name of an import.
    pub fn text(&self, id: Id) -> Option<&'a str> {
        if let Object::Str(text) | Object::Global(text) = self.get(id) { Some(text) } else { None }
    }

    pub fn items(&self, id: Id) -> &[Id] {
        if let Object::Items(items) = self.get(id) { items } else { &[] }
    }

    /// The name of what would be called to make this object, and the arguments.
    pub fn call(&self, id: Id) -> Option<(&'a str, &[Id])> {
        let Object::Instance { call: Some((callee, arguments)), .. } = self.get(id) else { return None };
        Some((self.text(*callee)?, self.items(*arguments)))
    }

    /// The arguments and the attributes that an object would be made from.
    pub fn made_from(&self, id: Id) -> impl Iterator<Item = Id> {
        let parts = match self.get(id) {
            Object::Instance { call, state, .. } => [call.map(|(_, arguments)| arguments), *state],
            _ => [None; 2],
        };
        parts.into_iter().flatten()
    }

    /// The keys and values of a mapping.
    pub fn entries(&self, id: Id) -> &[[Id; 2]] {
        if let Object::Instance { entries, .. } = self.get(id) { entries.as_chunks().0 } else { &[] }
    }

    pub fn field(&self, id: Id, name: &str) -> Option<Id> {
        self.entries(id).iter().find(|[key, _]| self.text(*key) == Some(name)).map(|[_, value]| *value)
    }
}

struct Machine<'a> {
    pickle: Pickle<'a>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

fn damaged(why: &str) -> Unreadable {
    Unreadable::Failed(Error::new(format!("the pickle is damaged: {why}")))
}

impl<'a> Machine<'a> {
    /// Carries out one opcode of the binary protocols, 2 to 5. Comments give `pickletools`' names.
    fn step(&mut self, opcode: u8) -> Result<(), Unreadable> {
        match opcode {
            0x80 => drop(self.take(1)?), // PROTO
            0x95 => drop(self.take(8)?), // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?), // POP
            // BUILD
            b'b' => {
                let (attributes, target) = (self.pop()?, self.top()?);
                if let Some(Object::Instance { state, .. }) = self.pickle.objects.get_mut(target) {
                    *state = Some(attributes);
                }
            }
            b'1' => drop(self.pop_to_mark()?),
            b'2' => self.stack.push(self.top()?),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let slot = match opcode {
                    b'q' => self.number(1)?,
                    b'r' => self.number(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(slot, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let slot = self.number(if opcode == b'h' { 1 } else { 4 })?;
                self.stack
                    .push(*self.memo.get(&slot).ok_or_else(|| damaged("it refers to a value that it never stored"))?);
            }
            // APPEND, SETITEM, APPENDS, SETITEMS, ADDITEMS
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let added = match opcode {
                    b'a' => self.pop_many(1)?,
                    b's' => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let target = self.top()?;
                match (self.pickle.objects.get_mut(target), opcode) {
                    (Some(Object::Instance { entries, .. }), b's' | b'u') => entries.extend(added),
                    // The items of a subclass of list, each as its own key.
                    (Some(Object::Instance { entries, .. }), _) => entries.extend(added.iter().flat_map(|id| [id, id])),
                    (Some(Object::Items(items)), _) => items.extend(added),
                    _ => {}
                }
            }
            _ => {
                let object = self.object(opcode)?;
                self.stack.push(self.pickle.objects.len());
                self.pickle.objects.push(object);
            }
        }
        Ok(())
    }

    /// What an opcode that makes a new object makes.
    fn object(&mut self, opcode: u8) -> Result<Object<'a>, Unreadable> {
        let text = |bytes| str::from_utf8(bytes).map_or(Object::Other, Object::Str);
        Ok(match opcode {
            b'N' | 0x88 | 0x89 => Object::Other, // NONE, NEWTRUE, NEWFALSE
            b'G' => self.take(8).map(|_| Object::Other)?,
            b'K' => Object::Int(self.number(1)? as i64),
            b'M' => Object::Int(self.number(2)? as i64),
            b'J' => integer(self.take(4)?),
            0x8A => integer(self.counted(1)?),
            0x8B => integer(self.counted(4)?),
            0x8C | b'U' => text(self.counted(1)?),
            b'X' | b'T' => text(self.counted(4)?),
            0x8D => text(self.counted(8)?),
            b'C' => self.counted(1).map(|_| Object::Other)?,
            b'B' => self.counted(4).map(|_| Object::Other)?,
            0x8E | 0x96 => self.counted(8).map(|_| Object::Other)?,
            b')' | b']' | 0x8F => Object::Items(Vec::new()),
            0x85..=0x87 => Object::Items(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | b'l' | 0x91 => Object::Items(self.pop_to_mark()?),
            b'}' => Object::Instance { call: None, entries: Vec::new(), state: None },
            b'd' => Object::Instance { call: None, entries: self.pop_to_mark()?, state: None },
            b'Q' => Object::Persistent(self.pop()?),
            b'c' => self.line().and_then(|_module| self.line()).map(Object::Global)?,
            // STACK_GLOBAL
            0x93 => {
                let (name, _module) = (self.pop()?, self.pop()?);
                self.pickle.text(name).map_or(Object::Other, Object::Global)
            }
            // REDUCE, NEWOBJ, NEWOBJ_EX
            b'R' | 0x81 | 0x92 => {
                let _keywords = self.pop_many(usize::from(opcode == 0x92))?;
                let (arguments, callee) = (self.pop()?, self.pop()?);
                Object::Instance { call: Some((callee, arguments)), entries: Vec::new(), state: None }
            }
            _ => return Err(damaged(&format!("it has the unknown opcode {opcode:#04x}"))),
        })
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Unreadable> {
        let parts = usize::try_from(length).ok().and_then(|length| self.pickle.rest.split_at_checked(length));
        let (taken, rest) = parts.ok_or(Unreadable::Ended)?;
        self.pickle.rest = rest;
        Ok(taken)
    }

    fn number(&mut self, width: usize) -> Result<u64, Unreadable> {
        Ok(number(self.take(width as u64)?, 0, width))
    }

    /// Bytes that follow their length, itself `width` bytes long.
    fn counted(&mut self, width: usize) -> Result<&'a [u8], Unreadable> {
        self.number(width).and_then(|length| self.take(length))
    }

    fn line(&mut self) -> Result<&'a str, Unreadable> {
        let length = self.pickle.rest.iter().position(|byte| *byte == b'\n').ok_or(Unreadable::Ended)?;
        Ok(str::from_utf8(self.take(length as u64 + 1)?).unwrap_or_default().trim_end())
    }

    fn top(&self) -> Result<Id, Unreadable> {
        self.stack.last().copied().ok_or_else(|| damaged("it takes a value from an empty stack"))
    }

    fn pop(&mut self) -> Result<Id, Unreadable> {
        self.stack.pop().ok_or_else(|| damaged("it takes a value from an empty stack"))
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>, Unreadable> {
        let start =
            self.stack.len().checked_sub(count).ok_or_else(|| damaged("it takes a value from an empty stack"))?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>, Unreadable> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(|| damaged("it ends a list or tuple that it never started"))?)
    }
}

/// A little-endian integer in two's complement.
fn integer(bytes: &[u8]) -> Object<'static> {
    match bytes {
        _ if bytes.len() > 8 => Object::Other,
        [.., last] if *last >= 0x80 => {
            let unused = 64 - 8 * bytes.len();
            Object::Int((number(bytes, 0, bytes.len()) as i64) << unused >> unused)
        }
        _ => Object::Int(number(bytes, 0, bytes.len()) as i64),
    }
}
