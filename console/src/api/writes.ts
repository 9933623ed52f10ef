// Makes a change, and finds out what became of it. A lost reply is never called a failure.

import { notifications } from '@mantine/notifications';
import { useQueryClient } from '@tanstack/react-query';
import { useEffect, useRef, useState } from 'react';
import { ApiError, refusalStatus, type ChangeView } from '../contract';
import { useSession } from '../session/session';
import { etagOf, lastChangeTo, readAgain, type Holder } from './holders';
import { forgetReads } from './queries';

/** Makes the change, and resolves to the sentence that confirms it. */
export type Write = (reason: string | undefined, ifMatch: string | undefined) => Promise<string>;

/** How a plan or account differs from what the dialog was opened on. */
export interface Drift {
  was: Holder;
  now: Holder;
  last: ChangeView | undefined;
}

export interface Failure {
  outcome: 'refused' | 'stale' | 'unknown';
  message: string;
  drift?: Drift;
}

export const FAILURE_TITLES: Record<Failure['outcome'], string> = {
  refused: 'That did not go through',
  stale: 'Not saved: this was changed after you opened it',
  unknown: 'It is not known whether that went through',
};

const REFRESH_MS = 2000;

function outcomeOf(error: unknown): Failure['outcome'] {
  const status = refusalStatus(error);
  if (status === 412) return 'stale';
  const wasNotSent = error instanceof ApiError && error.fault.code === 'bad_param';
  // A 5xx, or any reply from a proxy, may come after the change was committed.
  return wasNotSent || (status !== undefined && status < 500) ? 'refused' : 'unknown';
}

/** Undefined if the plan or account is unchanged, or cannot be read. */
async function driftOf(was: Holder): Promise<Drift | undefined> {
  const now = await readAgain(was).catch(() => was);
  if (etagOf(now) === etagOf(was)) return undefined;
  return { was, now, last: await lastChangeTo(was).catch(() => undefined) };
}

interface WriteOptions {
  /** Names the change in a notification, once its dialog has gone. */
  label: string;
  write: Write;
  /** The write is refused if this changes after the dialog has opened. */
  holder?: Holder;
  onDone: () => void;
}

export function useWrite({ label, write, holder, onDone }: WriteOptions) {
  const client = useQueryClient();
  const { tokenId } = useSession().me;
  const [seen, setSeen] = useState(holder);
  const [isPending, setIsPending] = useState(false);
  const [failure, setFailure] = useState<Failure>();
  const isOpen = useRef(true);
  useEffect(() => {
    isOpen.current = true;
    return () => void (isOpen.current = false);
  }, []);

  async function attempt(reason: string | undefined): Promise<string | Failure> {
    try {
      return await write(reason, seen && etagOf(seen));
    } catch (error) {
      const [outcome, { message }] = [outcomeOf(error), error as Error];
      const drift = seen && outcome !== 'refused' ? await driftOf(seen) : undefined;
      const isOwn = drift?.last?.tokenId === tokenId && drift.last.reason === (reason ?? null);
      if (outcome === 'unknown' && isOwn) return 'The reply was lost, but the change was saved.';
      return { outcome, message, drift };
    }
  }

  async function run(reason: string | undefined): Promise<void> {
    setIsPending(true);
    const result = await attempt(reason);
    const refreshed = forgetReads(client);
    // Wait for the new ETag, or the next dialog's write would be refused as stale because of this
    // one.
    if (seen)
      await Promise.race([refreshed, new Promise((resolve) => setTimeout(resolve, REFRESH_MS))]);
    setIsPending(false);
    if (typeof result === 'string') {
      if (isOpen.current) onDone();
      notifications.show({ message: result, color: 'teal' });
    } else if (isOpen.current) {
      setFailure(result);
      // Having been shown what changed, the admin may save over it.
      if (result.drift) setSeen(result.drift.now);
    } else {
      const [title, message] = [FAILURE_TITLES[result.outcome], `${label}. ${result.message}`];
      notifications.show({ title, message, color: 'red', autoClose: false });
    }
  }

  return { run, isPending, failure };
}
