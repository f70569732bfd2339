//! Asks a GPU's driver for the results that a batch has so far. It never waits.
//!
//! Most batches get their results only in this way. The others have a copy of ours at their end, but
//! without this a hang in the middle would show the commands that had ended as unfinished too.

use ash::vk;

use crate::device::Device;
use crate::queries::{Block, PAGE_WORDS, Page};
use crate::timeline::Batch;

/// For the program's waits and polls, after which a batch has all of its results or is not of interest.
pub fn until_unfinished(device: &Device, batch: &mut Batch) {
    if batch.is_fetched {
        let new = batch.copies().skip(batch.whole_pages);
        batch.whole_pages += new.take_while(|(block, page)| fetch(device, block, page)).count();
    }
}

/// For a batch that is taking long.
pub fn everything(device: &Device, batch: &Batch) {
    // Until a reset on the device has set its event, the queries may hold an earlier execution's results.
    // SAFETY: the batch keeps its carrier, and so the event.
    let has_begun = |event| unsafe { device.vk.get_event_status(event) } == Ok(true);
    if batch.is_fetched
        || batch.carrier.as_ref().is_some_and(|carrier| has_begun(carrier.reset_done))
    {
        batch
            .copies()
            .skip(batch.whole_pages)
            .for_each(|(block, page)| _ = fetch(device, block, page));
    }
}

/// Stores the results that are ready in the page. True if they all are.
fn fetch(device: &Device, block: &Block, page: &Page) -> bool {
    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY;
    let (words, mut is_whole) = (block.measure.words() as usize, true);
    let mut room = [0u64; 2 * PAGE_WORDS as usize];
    for &(start, len) in &block.written {
        let results = &mut room[..len as usize * (words + 1)];
        results.fill(0);
        // SAFETY: the batch keeps the block, and `results` has room.
        let _ = unsafe {
            (device.vk.fp_v1_0().get_query_pool_results)(
                device.vk.handle(),
                block.pool,
                block.first + start,
                len,
                size_of_val(results),
                results.as_mut_ptr().cast(),
                8 * (words as u64 + 1),
                flags,
            )
        };
        for (query, result) in (start as usize..).zip(results.chunks(words + 1)) {
            let ready = if result[words] == 0 { &[] } else { &result[..words] };
            is_whole &= !ready.is_empty();
            (query * words..).zip(ready).for_each(|(word, &value)| page.offer(word, value));
        }
    }
    is_whole
}
