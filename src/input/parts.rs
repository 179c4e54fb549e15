//! Which parts of a file have to be read.

use std::ops::Range;

use crate::source::{FIRST_READ, Input};
use crate::{checkpoint, limits};

impl Input {
    /// The next range to read, which lies within the file. Of a checkpoint only the header is asked for.
    pub(crate) fn wanted(&self) -> Option<Range<u64>> {
        let head = 0..self.length.min(FIRST_READ);
        let range = match self.bytes(head.clone()) {
            None => head,
            Some(_) if checkpoint::recognise(self) => checkpoint::wanted(self)?,
            Some(_) if self.length > limits::FILE_SIZE.most => return None,
            Some(_) => 0..self.length,
        };
        (range.start < range.end && range.end <= self.length && self.bytes(range.clone()).is_none()).then_some(range)
    }
}

impl checkpoint::Parts for Input {
    fn name(&self) -> &str {
        &self.name
    }

    fn length(&self) -> u64 {
        self.length
    }

    fn head(&self) -> &[u8] {
        self.head()
    }

    fn bytes(&self, range: Range<u64>) -> Option<&[u8]> {
        self.bytes(range)
    }
}
