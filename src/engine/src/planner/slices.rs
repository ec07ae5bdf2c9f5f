// SPDX-License-Identifier: LGPL-3.0-only

//! The one driver of slices. Rules are written top to bottom as `async` code, which reads the
//! state only through a [`Reader`] and so holds on to nothing of it between two slices.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// Nodes and jobs examined in one slice, unless it is a single sweep.
pub const SLICE: usize = 10_000;

pub struct Reader<S> {
    /// Lent for the length of a slice.
    state: RefCell<Option<Rc<S>>>,
    work: Cell<usize>,
    slice_began: Cell<usize>,
}

impl<S> Reader<S> {
    pub fn read<T>(&self, look: impl FnOnce(&S) -> T) -> T {
        look(self.state.borrow().as_ref().expect("the state is lent during a slice"))
    }

    /// Nodes and jobs examined so far.
    pub fn work(&self) -> usize {
        self.work.get()
    }

    /// Comes before a small piece of work, and ends the slice if that is full.
    pub async fn spend(&self, items: usize) {
        if self.work() - self.slice_began.get() >= SLICE {
            self.end_slice().await;
        }
        self.work.set(self.work() + items);
    }

    /// Comes before work that may be long, so that no two such add up.
    pub async fn spend_in_new_slice(&self, items: usize) {
        self.end_slice().await;
        self.work.set(self.work() + items);
    }

    async fn end_slice(&self) {
        let mut has_paused = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.slice_began.set(self.work());
    }
}

/// Work on a state `S` that gives a `T`. Dropping it abandons the work.
pub struct Sliced<S, T> {
    reader: Rc<Reader<S>>,
    rest: Pin<Box<dyn Future<Output = T>>>,
}

impl<S, T> Sliced<S, T> {
    pub fn new<F: Future<Output = T> + 'static>(work: impl FnOnce(Rc<Reader<S>>) -> F) -> Self {
        let (work_done, slice_began) = Default::default();
        let reader = Rc::new(Reader { state: RefCell::new(None), work: work_done, slice_began });
        Self { rest: Box::pin(work(reader.clone())), reader }
    }

    /// Does one slice. The state is its owner's alone again afterwards.
    pub fn resume(&mut self, state: &Rc<S>) -> Option<T> {
        self.reader.state.replace(Some(state.clone()));
        let poll = self.rest.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        self.reader.state.take();
        if let Poll::Ready(result) = poll { Some(result) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_may_change_between_slices() {
        let mut state = Rc::new(1);
        let mut work = Sliced::new(|reader: Rc<Reader<u32>>| async move {
            let first = reader.read(|&state| state);
            reader.spend_in_new_slice(0).await;
            (first, reader.read(|&state| state))
        });
        assert_eq!(work.resume(&state), None);
        *Rc::get_mut(&mut state).unwrap() = 2;
        assert_eq!(work.resume(&state), Some((1, 2)));
    }

    #[test]
    fn small_pieces_share_a_slice() {
        let mut work = Sliced::new(|reader: Rc<Reader<()>>| async move {
            for _ in 0..25 {
                reader.spend(SLICE / 10).await;
            }
        });
        assert_eq!((1..).find(|_| work.resume(&Rc::new(())).is_some()), Some(3));
    }
}
