// Forgetting gives an account's or a member's rows to a pseudonym. If the same id calls again, it is
// counted under that pseudonym, so it keeps its suspension and its use, and is not written back.
// - The database has only digests of the id, whose key is derived from the gateway's secret.
// - A pseudonym also depends on its row's random salt. Once the row is purged, not even someone who
//   has the secret can confirm a guess at the id.
// - While its rows are being renamed, the id's requests are refused.

import { Injectable } from '@nestjs/common';
import { createHmac } from 'node:crypto';
import { ProblemError } from '../../contract/problem.js';
import type { ForgottenId } from '../../platform/database/generated/client.js';
import { toStored } from '../../platform/database/stored-text.js';
import { Environment } from '../../platform/environment.js';
import { GatewayError } from '../../platform/errors.js';
import type { Identity } from '../identity.js';
import { KeyRing } from '../keys/key-ring.js';
import { deriveKey, loadSecret } from '../tokens/secret.js';
import {
  isOwnClient,
  isPseudonym,
  PSEUDONYM_DIGITS,
  PSEUDONYM_PATTERN,
  PSEUDONYM_PREFIX,
} from './forgotten-ids.js';

/** An account, or with a subject one of its members. */
export interface Leaver {
  account: string;
  subject?: string;
}

const ID_FILTERS = ['account', 'subject', 'client', 'operator', 'operatorContains'];
const FORGOTTEN = '(forgotten)';
const FIRST_PSEUDONYM = new RegExp(`^(.*?)(${PSEUDONYM_PATTERN})(.*)$`, 's');

@Injectable()
export class Pseudonyms {
  private key?: Buffer;

  constructor(
    private readonly env: Environment,
    private readonly ring: KeyRing,
  ) {}

  digestOf(id: string): string {
    this.key ??= deriveKey(loadSecret(this.env), 'pseudonyms');
    return createHmac('sha256', this.key).update(toStored(id)).digest('hex');
  }

  /**
   * Shows whether a row's digests were made with the current secret. It is the digest of the empty
   * string, which is never an id.
   */
  get keyCheck(): string {
    return this.digestOf('');
  }

  pseudonymOf(id: string, { salt }: Pick<ForgottenId, 'salt'>): string {
    if (isPseudonym(id)) return id;
    return PSEUDONYM_PREFIX + this.digestOf(`${salt} ${id}`).slice(0, PSEUDONYM_DIGITS);
  }

  /** Whether an account, or a member of any account, with this id is known to be forgotten. */
  isForgotten(id: string): boolean {
    const { digests } = this.ring.forgotten;
    // A personal account's id is `user:` and its subject, so that form is looked up too.
    return digests.size > 0 && [id, `user:${id}`].some((each) => digests.has(this.digestOf(each)));
  }

  /**
   * An operator may search for a forgotten id to check that it is gone, and the record of that
   * search must not store the id again. The members of a forgotten account have no digests by which
   * to recognise them, so any subject that is searched for in such an account is hidden.
   */
  withoutForgotten<Filters extends { account?: string }>(filters: Filters): Filters {
    const { account } = filters;
    const isGone = account && this.current({ account }).account !== account;
    const hidden = Object.entries(filters).filter(
      ([name, value]) =>
        ID_FILTERS.includes(name) &&
        typeof value === 'string' &&
        ((isGone && name === 'subject') || this.isForgotten(value)),
    );
    return { ...filters, ...Object.fromEntries(hidden.map(([name]) => [name, FORGOTTEN])) };
  }

  /** Whether forgetting in this account, as it is named now, turned `text` into `renamed`. */
  wasRenamedTo(account: string, text: string, renamed: string): boolean {
    const [, before = '', pseudonym, rest = ''] = FIRST_PSEUDONYM.exec(renamed) ?? [];
    if (pseudonym === undefined || !text.startsWith(before)) return text === renamed;
    const rows = this.ring.forgotten.rows.filter(
      (row) => row.account === toStored(account) && ['', pseudonym].includes(row.subject),
    );
    // The id's length is not known, so each is tried.
    for (let end = before.length + 1; end <= text.length; end++) {
      const id = text.slice(before.length, end);
      if (rows.some((row) => this.pseudonymOf(id, row) === pseudonym)) {
        return this.wasRenamedTo(account, text.slice(end), rest);
      }
    }
    return false;
  }

  /** Whether an account's or a member's rows are being renamed. Takes real ids or pseudonyms. */
  isBeingForgotten(ids: Leaver): boolean {
    const { unfinished } = this.ring.forgotten;
    if (unfinished.length === 0) return false;
    const { account, subject } = this.current(ids);
    return unfinished.some(
      (row) => row.account === toStored(account) && ['', subject].includes(row.subject),
    );
  }

  /** What is being forgotten in this account, if anything. */
  unfinishedIn(account: string): 'account' | 'member' | null {
    const { unfinished } = this.ring.forgotten;
    if (unfinished.length === 0) return null;
    if (this.isBeingForgotten({ account })) return 'account';
    const kept = toStored(this.current({ account }).account);
    return unfinished.some((row) => row.account === kept) ? 'member' : null;
  }

  /** The identity under which a caller is counted. It is the same object unless it was forgotten. */
  apply(identity: Identity): Identity {
    const rows = this.rowsOf(identity);
    if (rows.length === 0) return identity;
    if (rows.some((row) => !row.isFinished))
      throw new GatewayError('planRequired', 'the caller is being forgotten');
    const { account, subject, client } = identity;
    const renamed = this.rename(identity, rows);
    const otherClient = client === account ? renamed.account : client;
    return {
      ...renamed,
      client: isOwnClient(subject, client) ? renamed.subject : otherClient,
      real: { account, subject, client },
    };
  }

  /** The ids under which the rows of an account or a member are kept now. */
  current<Ids extends Leaver>(ids: Ids): Ids {
    return this.rename(ids, this.rowsOf(ids));
  }

  /** As `current`, for an operator's change, which has to wait until the renaming is over. */
  toChange<Ids extends Leaver>(ids: Ids): Ids {
    if (!this.isBeingForgotten(ids)) return this.current(ids);
    throw new ProblemError(409, 'It is being forgotten. If that was interrupted, forget it again.');
  }

  /** The member's own row comes before its account's. */
  private rowsOf({ account, subject }: Leaver): ForgottenId[] {
    const { byAccount } = this.ring.forgotten;
    const rows = byAccount.size > 0 && byAccount.get(this.digestOf(account));
    if (!rows) return [];
    const own = subject === undefined ? undefined : rows.get(this.digestOf(subject));
    return [own, rows.get('')].filter((row) => row !== undefined);
  }

  private rename<Ids extends Leaver>(ids: Ids, rows: ForgottenId[]): Ids {
    const renamed = { ...ids };
    for (const row of rows) {
      if (renamed.subject !== undefined) renamed.subject = this.pseudonymOf(renamed.subject, row);
      if (row.subjectDigest === '') renamed.account = row.account;
    }
    return renamed;
  }
}
