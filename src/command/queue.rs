//! The write queue. Commands that arrive during one commit run together on one draft and share the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use futures_util::future::{Either, LocalBoxFuture, select};

use super::call::Call;
use super::dispatch::Write;
use super::engine::{MAX_RESTARTS, Request};
use super::reservation::{Blocked, Delay};
use super::{Engine, Reply};
use crate::catalog::history;
use crate::error;
use crate::error::{Code, Error, Result};
use crate::store::{Draft, Durability, EventKind, Outcome};

/// How long after the last write the checkpoint and the deleting of garbage start.
const IDLE_MILLIS: f64 = 500.0;

/// How long upkeep rests after it has failed, as it does on a full disk.
const UPKEEP_RETRY_MILLIS: f64 = 5000.0;

/// How often delayed writes are tried again, in case their reservation has lapsed or its end was not announced.
const RETRY_DELAYED_MILLIS: f64 = 100.0;

struct Job {
    /// Counts the calls, so that a job which goes back to the queue finds its place.
    number: u64,
    write: Write,
    request: Request,
    durability: Durability,
    reply: oneshot::Sender<Reply>,
    /// Only for a job with limits.
    has_started: Option<Rc<Cell<bool>>>,
    /// Set once the job has failed half done, after which its group runs again without it.
    failure: Option<Error>,
    /// Reads that were issued after this job and before the next. Dropping a sender lets its read go.
    waiting_reads: Vec<oneshot::Sender<()>>,
    /// Set once it has had to wait for a reservation. Reads then wait for this, and only if it concerns them.
    delay: Option<Rc<Delay>>,
}

impl Job {
    fn deletes(&self) -> bool {
        let name = self.request.command.as_doc().first().map_or("", |first| first.name);
        ["delete", "drop", "abortUpload", "forget"].iter().any(|verb| name.starts_with(verb))
    }
}

#[derive(Default)]
pub struct Queue {
    jobs: RefCell<VecDeque<Job>>,
    /// `Some` while a group is running: the reads that wait for it.
    waiting_for_group: RefCell<Option<Vec<oneshot::Sender<()>>>>,
    is_running: Cell<bool>,
    /// Told when the queue next stops running.
    waiting_for_stop: RefCell<Vec<oneshot::Sender<()>>>,
    /// On the monotonic clock: when idle upkeep is due, if any is owed.
    upkeep_due: Cell<Option<f64>>,
    has_timer: Cell<bool>,
    upkeep_failed_at: Cell<Option<f64>>,
    jobs_made: Cell<u64>,
    delays: RefCell<Vec<Weak<Delay>>>,
    /// Whether the reservations may have changed since the delayed jobs were last tried.
    may_retry: Cell<bool>,
    has_retry_timer: Cell<bool>,
}

impl Queue {
    /// Resolves, with an error that means nothing, once every write so far is settled or delayed.
    /// `None` if they already are.
    pub fn barrier(&self) -> Option<oneshot::Receiver<()>> {
        let (mut jobs, mut group) = (self.jobs.borrow_mut(), self.waiting_for_group.borrow_mut());
        let waiting =
            jobs.iter_mut().rfind(|job| job.delay.is_none()).map(|job| &mut job.waiting_reads).or(group.as_mut())?;
        let (sender, receiver) = oneshot::channel();
        waiting.push(sender);
        Some(receiver)
    }

    pub fn has_delays(&self) -> bool {
        self.delays.borrow_mut().retain(|delay| delay.strong_count() > 0);
        !self.delays.borrow().is_empty()
    }

    pub fn delays(&self) -> Vec<Rc<Delay>> {
        self.delays.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn retry_delayed(&self) {
        self.may_retry.set(true);
    }

    fn has_job_to_run(&self) -> bool {
        let (jobs, may_retry) = (self.jobs.borrow(), self.may_retry.take());
        jobs.iter().rev().any(|job| may_retry || job.delay.is_none())
    }

    /// Returns jobs to their places in the queue.
    fn requeue(&self, returned: Vec<Job>) {
        let mut jobs = self.jobs.borrow_mut();
        for job in returned.into_iter().rev() {
            let place = jobs.partition_point(|other| other.number < job.number);
            jobs.insert(place, job);
        }
    }
}

impl Engine {
    pub(super) fn enqueue(
        self: &Rc<Self>,
        write: Write,
        request: Request,
        durability: Durability,
    ) -> LocalBoxFuture<'static, Reply> {
        let (reply, mut replied) = oneshot::channel();
        let limited =
            request.limits.are_set().then(|| (request.limits.clone(), self.store.clone(), Rc::new(Cell::new(false))));
        let has_started = limited.as_ref().map(|(_, _, has_started)| has_started.clone());
        let number = self.queue.jobs_made.replace(self.queue.jobs_made.get() + 1);
        let job = Job {
            number,
            write,
            request,
            durability,
            reply,
            has_started,
            failure: None,
            waiting_reads: Vec::new(),
            delay: None,
        };
        self.queue.jobs.borrow_mut().push_back(job);
        self.wake_writer();
        Box::pin(async move {
            // A job that has not started never will once its limit is past, so its caller need not wait for its turn.
            if let Some((limits, store, has_started)) = limited {
                match select(&mut replied, Box::pin(limits.passed(&store))).await {
                    Either::Left((Ok(reply), _)) => return reply,
                    Either::Right((error, _)) if !has_started.get() => return Reply::failure(&error),
                    _ => {}
                }
            }
            replied.await.unwrap_or_else(|_| Reply::failure(&error!(InternalError, "a write was dropped")))
        })
    }

    /// Resolves when the queue is empty and the upkeep that it owes is done.
    pub(super) fn finish_writing(self: &Rc<Self>) -> impl Future<Output = ()> + use<> {
        let (stopped, has_stopped) = oneshot::channel();
        self.queue.waiting_for_stop.borrow_mut().push(stopped);
        self.queue.retry_delayed();
        self.wake_writer();
        async { _ = has_stopped.await }
    }

    /// The writer starts in a later microtask, so that calls made together share a commit.
    fn wake_writer(self: &Rc<Self>) {
        if !self.queue.is_running.replace(true) {
            self.store.host().spawn(Box::pin(self.clone().run_writer()));
        }
    }

    async fn run_writer(self: Rc<Self>) {
        let (queue, host) = (&self.queue, self.store.host());
        loop {
            if queue.has_job_to_run() {
                self.store.breathe().await;
                self.run_group().await;
                queue.upkeep_due.set(Some(host.monotonic() + IDLE_MILLIS));
                self.keep_up(false).await;
            } else if queue.upkeep_due.get().is_some_and(|due| self.is_closed.get() || due <= host.monotonic()) {
                queue.upkeep_due.set(None);
                self.keep_up(true).await;
                if !self.is_closed.get() {
                    queue.upkeep_due.set(self.store.next_collection().map(|millis| host.monotonic() + millis));
                }
            } else {
                break;
            }
        }
        queue.is_running.set(false);
        if queue.jobs.borrow().is_empty() {
            queue.waiting_for_stop.take();
        } else {
            self.schedule_retry();
        }
        self.schedule_upkeep();
    }

    /// Call this when another tab may have committed, which may have ended a reservation.
    pub(super) fn check_delayed(self: &Rc<Self>) {
        // While the writer runs, the news is mostly of its own reading and would keep it running.
        if !self.queue.is_running.get() && !self.queue.jobs.borrow().is_empty() {
            self.queue.retry_delayed();
            self.wake_writer();
        }
    }

    fn schedule_retry(self: &Rc<Self>) {
        if self.queue.has_retry_timer.replace(true) {
            return;
        }
        let (engine, timer) = (self.clone(), self.store.host().sleep(RETRY_DELAYED_MILLIS));
        self.store.host().spawn(Box::pin(async move {
            timer.await;
            engine.queue.has_retry_timer.set(false);
            engine.queue.retry_delayed();
            engine.wake_writer();
        }));
    }

    /// One timer at a time, which looks at the due time again when it fires, so that a write costs no timer of its own.
    fn schedule_upkeep(self: &Rc<Self>) {
        let (queue, host) = (&self.queue, self.store.host());
        let Some(due) = queue.upkeep_due.get().filter(|_| !queue.has_timer.replace(true)) else { return };
        let (engine, timer) =
            (Rc::downgrade(self), host.sleep((due - host.monotonic()).clamp(1.0, 10.0 * IDLE_MILLIS)));
        host.spawn(Box::pin(async move {
            timer.await;
            if let Some(engine) = engine.upgrade() {
                engine.queue.has_timer.set(false);
                engine.wake_writer();
            }
        }));
    }

    /// A failure here loses nothing: the log still has every write.
    async fn keep_up(&self, idle: bool) {
        let (failed_at, host) = (&self.queue.upkeep_failed_at, self.store.host());
        if failed_at.get().is_none_or(|at| host.monotonic() - at > UPKEEP_RETRY_MILLIS) {
            let failure = self.store.maintain(idle).await.err();
            let failure = failure.filter(|error| !error.is_passing() && error.code() != Code::UnknownCommitResult);
            // The app hears once of a fault that lasts.
            if let (None, Some(error)) = (failed_at.replace(failure.as_ref().map(|_| host.monotonic())), failure) {
                self.store.report(EventKind::UpkeepFailed, error);
            }
        }
    }

    async fn run_group(self: &Rc<Self>) {
        let mut group: Vec<Job> = self.queue.jobs.borrow_mut().drain(..).collect();
        self.queue.waiting_for_group.replace(Some(Vec::new()));
        let replies = self.commit_group(&mut group).await;
        self.store.end_turn();
        self.store.honour_pins();
        self.watch_expiry();
        let mut replies = replies.map(Vec::into_iter);
        for job in group {
            let reply = replies.as_mut().map_or_else(|error| Some(Reply::failure(error)), Iterator::next);
            reply.into_iter().zip([job.reply]).for_each(|(reply, sender)| drop(sender.send(reply)));
        }
        self.queue.waiting_for_group.take();
    }

    /// Runs the group until it is stored or has failed. Jobs may be put back in the queue.
    async fn commit_group(self: &Rc<Self>, group: &mut Vec<Job>) -> Result<Vec<Reply>> {
        let (mut restarts, mut losses) = (0, 0);
        loop {
            let mut draft = self.store.begin().await?;
            if let Some(blocked) = Blocked::by_reservations(self, &draft).await {
                self.delay_blocked(group, blocked);
            }
            let ran = self.run_jobs(group, &mut draft).await;
            let (effect, keeps_extra_history) = (draft.effect(), history::is_overgrown(&draft));
            let (culprit, error) = match ran {
                Ok(replies) => match self.store.commit(draft).await {
                    Ok(Outcome::Won) => return Ok(replies),
                    Ok(Outcome::Lost) => {
                        // Tabs without locks race. Waiting a random while lets the slower one win some time.
                        losses += 1;
                        if losses > 2 {
                            self.store.host().sleep((self.store.host().random() % (1 << losses.min(7))) as f64).await;
                        }
                        continue;
                    }
                    Err(error) => (None, error),
                },
                Err((position, error)) => {
                    self.store.discard(draft).await;
                    (Some(position), error)
                }
            };
            let mut may_retry = Err(error.clone());
            if error.code() == Code::QuotaExceeded {
                // A delete must not fail for the company that it came in.
                if let Some(unlike) = group.iter().position(|job| job.deletes() != group[0].deletes()) {
                    self.put_back(group, unlike);
                    continue;
                } else if restarts < MAX_RESTARTS && Box::pin(self.make_room(effect, keeps_extra_history)).await {
                    may_retry = Ok(());
                }
            } else if restarts < MAX_RESTARTS {
                may_retry = self.store.recover(error).await;
            }
            match (may_retry, culprit) {
                (Ok(()), _) => restarts += 1,
                (Err(error), None) => return Err(error),
                // The later jobs go back, so that no job runs more than twice for it.
                (Err(error), Some(position)) => {
                    group[position].failure = Some(error);
                    self.put_back(group, position + 1);
                }
            }
        }
    }

    /// Returns the jobs from `first` on to the front of the queue.
    fn put_back(&self, group: &mut Vec<Job>, first: usize) {
        let mut later = group.split_off(first);
        let last = later.iter_mut().rfind(|job| job.delay.is_none());
        if let (Some(last), Some(waiting)) = (last, self.queue.waiting_for_group.borrow_mut().as_mut()) {
            last.waiting_reads.append(waiting);
        }
        self.queue.retry_delayed();
        self.queue.requeue(later);
    }

    /// Returns the jobs that must wait for a reservation to the queue.
    fn delay_blocked(&self, group: &mut Vec<Job>, mut blocked: Blocked) {
        let must_wait = |job: &mut Job| {
            let was_delayed = job.delay.is_some();
            let must_wait = blocked.must_wait(self, job.request.command.as_doc(), &mut job.delay);
            self.queue.delays.borrow_mut().extend(job.delay.as_ref().filter(|_| !was_delayed).map(Rc::downgrade));
            must_wait
        };
        let mut delayed: Vec<Job> = group.extract_if(.., must_wait).collect();
        // The reads behind them still need the rest of the group.
        if let Some(waiting) = self.queue.waiting_for_group.borrow_mut().as_mut() {
            delayed.iter_mut().for_each(|job| waiting.append(&mut job.waiting_reads));
        }
        self.queue.requeue(delayed);
    }

    /// The replies, or the position of a job that spoiled the draft.
    async fn run_jobs(
        self: &Rc<Self>,
        group: &[Job],
        draft: &mut Draft,
    ) -> std::result::Result<Vec<Reply>, (usize, Error)> {
        draft.durability = group.iter().map(|job| job.durability).max().unwrap_or_default();
        let mut replies = Vec::with_capacity(group.len());
        for (position, job) in group.iter().enumerate() {
            if let Some(error) = &job.failure {
                replies.push(Reply::failure(error));
                continue;
            }
            let call = Call::new(self, job.request.command.as_doc(), &job.request.attachments);
            let (edits_before, started) = (draft.edits(), self.profiler.start(&**self.store.host()));
            if let Err(error) = job.request.limit(&mut draft.view) {
                replies.push(Reply::failure(&error));
                continue;
            }
            job.has_started.iter().for_each(|has_started| has_started.set(true));
            replies.push(match job.request.watch(&call, (job.write)(&call, draft)).await {
                Ok(body) => Reply::success(body),
                Err(error) if error.is_storage_fault() || draft.edits() != edits_before => {
                    return Err((position, error));
                }
                Err(error) => Reply::failure(&error),
            });
            (draft.view.deadline, draft.view.interrupt) = (None, None);
            self.profile(&call, started);
            draft.pace(4).await.map_err(|error| (position, error))?;
        }
        Ok(replies)
    }
}
