//! Jobs that stream their items.

use futures::StreamExt;

use crate::actions::Actor;
use crate::client::Target;
use crate::counts::{Fault, Way};
use crate::job::Job;

impl Actor {
    pub async fn stream(&mut self, on: &Target) {
        let job = Job::new(Way::Stream, Some(&on.books), &mut self.random);
        let (record, length, capacity) = (job.record(), self.random.usize(..200), self.random.usize(1..40));
        let wanted = if self.random.u8(..4) == 0 { self.random.usize(..=length) } else { usize::MAX };
        let mut stream = on.pool.supply_stream(capacity, move |items| {
            let value = job.run_quietly();
            Ok((0..length).try_for_each(|index| items.send_blocking((index, value.clone())))?)
        });
        for expected in 0..wanted {
            match stream.next().await {
                Some(Ok((index, _))) => assert_eq!(index, expected, "an item was lost or repeated"),
                // Its pool has been stopped.
                Some(Err(corepool::Error::Cancelled)) if on.books.is_lossy() => return,
                Some(Err(error)) => return record.observe(Err(error)),
                None => return assert_eq!(expected, length, "a stream that was cut short ended cleanly"),
            }
        }
        Fault::DroppedStream.add(1);
    }
}
