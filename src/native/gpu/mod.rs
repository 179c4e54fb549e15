//! Devices as buffers on one or several GPUs, through wgpu. Shards stay there from the cut to the comparison.

mod card;
mod pages;

use std::borrow::Cow;

use self::card::{Card, Shader};
use self::pages::Pages;
use super::backend::{Adapter, Backend, Multiplication};
use super::moves::Moves;
use crate::error::Result;

/// Logical devices are dealt to the cards in turn. There is at least one card.
pub(crate) struct Gpu {
    cards: Vec<Card>,
}

impl Gpu {
    /// Opens every adapter of the best kind that the machine has.
    pub fn open() -> Result<Self> {
        Ok(Self { cards: card::best_adapters()?.iter().map(Card::open).collect::<Result<_>>()? })
    }

    /// Several cards with tiny buffers, so that small tensors take the paths of large ones on a large machine.
    #[cfg(test)]
    pub(super) fn cramped(cards: usize, capacity: usize) -> Result<Self> {
        let open = |_| {
            let mut card = Card::open(&card::best_adapters()?[0])?;
            card.capacity = capacity;
            Ok(card)
        };
        Ok(Self { cards: (0..cards).map(open).collect::<Result<_>>()? })
    }

    fn filled(&self, home: usize, shape: &[usize], data: &[f32]) -> Pages {
        let (card, pages) = (&self.cards[home], Pages::zeros(&self.cards[home], home, shape));
        pages.buffers.iter().zip(data.chunks(pages.page)).for_each(|(buffer, data)| card.write(buffer, data));
        pages
    }

    /// The tensor on another card. Cards have no link of their own, so it goes through the host.
    fn brought<'a>(&self, pages: &'a Pages, home: usize) -> Cow<'a, Pages> {
        if pages.home == home {
            return Cow::Borrowed(pages);
        }
        // The card keeps a failure to read, and reports it when the step ends.
        Cow::Owned(self.filled(home, &pages.shape, &self.download(pages).unwrap_or_default()))
    }
}

impl Backend for Gpu {
    type Buffer = Pages;

    const NAME: &'static str = "gpu";

    fn adapters(&self) -> Vec<Adapter> {
        self.cards.iter().map(|card| card.adapter.clone()).collect()
    }

    fn zeros(&self, device: u64, shape: &[usize]) -> Pages {
        self.filled(device as usize % self.cards.len(), shape, &[])
    }

    fn upload(&self, device: u64, shape: &[usize], data: Vec<f32>) -> Pages {
        self.filled(device as usize % self.cards.len(), shape, &data)
    }

    fn download(&self, pages: &Pages) -> Result<Vec<f32>> {
        let mut data = Vec::with_capacity(pages.shape.iter().product());
        pages.buffers.iter().try_for_each(|buffer| self.cards[pages.home].read(buffer, &mut data))?;
        Ok(data)
    }

    fn multiply(&self, into: &mut Pages, left: &Pages, right: &Pages, product: Multiplication) {
        let (card, left, right) =
            (&self.cards[into.home], self.brought(left, into.home), self.brought(right, into.home));
        match pages::product(into, &left, &right, product) {
            Some(dispatches) => card.run(Shader::Product, dispatches),
            None => card.fail("one row of a matrix is larger than its largest buffer"),
        }
    }

    fn add(&self, into: &mut Pages, from: &Pages, moves: &Moves) {
        self.cards[into.home].run(Shader::Add, pages::addition(into, &self.brought(from, into.home), moves));
    }

    fn finish(&self) -> Result<()> {
        self.cards.iter().try_for_each(Card::finish)
    }
}
