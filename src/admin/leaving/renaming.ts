// What a row becomes when an account or a member is forgotten. Everything here is pure, and works
// on ids as they are stored.

import { isOwnClient, PSEUDONYM_PATTERN } from '../../identity/pseudonyms/forgotten-ids.js';
import type { IdPlace } from './id-places.js';

export type Row = Record<string, unknown>;

// The actions whose target is a subject.
const ON_MEMBER = /^(tasks\.erase|member\.|account\.forget)|hold/i;
// Rules may name callers. Other text in a record is the gateway's vocabulary, or a reason.
const RULES = /^(config\.)?rules$/;

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');

const ALPHANUMERIC = String.raw`[\p{L}\p{N}]`;
const SHORTEST_DISTINCT_ID = 8;

/** Finds ids as whole words. With `isCautious`, "ann" is not found in "ann-marie" or "ann@x.org". */
function mentionsOf(ids: string[], isCautious: boolean): RegExp {
  const patterns = ids.map((id) => {
    const joiner = isCautious && id.length < SHORTEST_DISTINCT_ID ? '[-_.@]?' : '';
    // A rule's condition has an id as a string literal.
    const forms = [id, JSON.stringify(id).slice(1, -1)].map(escaped).join('|');
    return `(?<!${ALPHANUMERIC}${joiner})(?:${forms})(?!${joiner}${ALPHANUMERIC})`;
  });
  // A pseudonym is matched whole and stays as it is, so that no id is found inside one.
  return new RegExp([PSEUDONYM_PATTERN, ...patterns].join('|'), 'gu');
}

export class Renaming {
  /** The subjects that are forgotten with a whole account. */
  readonly members = new Set<string>();
  private readonly named: string[];
  private readonly mentions: Record<'own' | 'others', RegExp>;

  constructor(
    readonly account: string,
    readonly subject: string | undefined,
    readonly pseudonymOf: (id: string) => string,
  ) {
    // A personal account's id is `user:` and its subject, so that subject is replaced too.
    this.named = [...new Set([subject ?? account, subject ?? account.replace(/^user:(?=.)/, '')])];
    this.mentions = { own: mentionsOf(this.named, false), others: mentionsOf(this.named, true) };
  }

  /** The row with new values for the place's columns. */
  row({ table, columns }: IdPlace, row: Row): Row {
    const holding = (wanted: string) => Object.keys(columns).find((key) => columns[key] === wanted);
    const [owner, member] = [row[holding('owner') ?? ''], row[holding('member') ?? '']];
    const isInAccount = owner === this.account;
    const isTheirs = isInAccount && (this.subject === undefined || member === this.subject);

    const rename = (column: string, value: string): string | null => {
      switch (columns[column]) {
        case 'owner':
          return this.ofAccount(value);
        case 'member':
          return isTheirs && value !== '' ? this.pseudonymOf(value) : value;
        case 'id':
          if (column === 'shown_accounts') return this.ofAccount(value);
          // In another account, a client with the same id is a different program, and keeps its id.
          if (!isInAccount) return value;
          if (isTheirs && isOwnClient(String(member), value))
            return this.pseudonymOf(String(member));
          return this.named.includes(value) || (isTheirs && value === member)
            ? this.pseudonymOf(value)
            : value;
        case 'label':
          if (isTheirs) return null;
          return isInAccount ? this.inText(value) : value;
        case 'text':
          if (table === 'credits') return this.ofCredits(value);
          return isInAccount && (isTheirs || column !== 'client')
            ? this.inText(value, isTheirs)
            : value;
        default:
          if (column === 'target') return this.target(value, row);
          return this.inJson(value, table === 'changes' ? row : { account: null });
      }
    };
    const renamed = Object.keys(columns).map((column): [string, unknown] => {
      const value = row[column] as string | string[] | null;
      if (Array.isArray(value)) return [column, value.map((each) => rename(column, each))];
      return [column, value === null ? null : rename(column, value)];
    });
    return { ...row, ...Object.fromEntries(renamed) };
  }

  private inText(text: string, isTheirs = false): string {
    return text.replace(this.mentions[isTheirs ? 'own' : 'others'], (id) => this.pseudonymOf(id));
  }

  /** A short id or a number, such as `email` or `500`, names a caller only as a string literal. */
  private inRule(text: string): string {
    return text.replace(this.mentions.others, (id: string, at: number) => {
      const isDistinct = id.length >= SHORTEST_DISTINCT_ID && !/^\d+$/.test(id);
      const [before, after] = [text.charAt(at - 1), text.charAt(at + id.length)];
      const isQuoted = /["':]/.test(before) && /["'\\]/.test(after);
      return isDistinct || isQuoted ? this.pseudonymOf(id) : id;
    });
  }

  /** An operator chooses the id of credits, which may name any member of the account. */
  private ofCredits(id: string): string {
    if (this.subject !== undefined) return this.inText(id);
    const inId = [...this.members].filter((member) => member !== '' && id.includes(member));
    const longestFirst = [...this.named, ...inId].sort((one, other) => other.length - one.length);
    return id.replace(mentionsOf(longestFirst, false), (found) => this.pseudonymOf(found));
  }

  private ofAccount(account: string): string {
    const isMeant = account === this.account && this.subject === undefined;
    return isMeant ? this.pseudonymOf(account) : account;
  }

  /** Renames a forgotten subject, if its record is about this account or names no account. */
  private ofMember(subject: string, account: unknown): string {
    const isWholeAccount = this.subject === undefined && account === this.account;
    const isKnown = this.named.includes(subject) || this.members.has(subject);
    const isMeant = isWholeAccount || (isKnown && (account === null || account === this.account));
    return isMeant ? this.pseudonymOf(subject) : subject;
  }

  private target(target: string, { action, account }: Row): string {
    if (ON_MEMBER.test(String(action))) return this.ofMember(target, account);
    const isCredit = String(action).startsWith('credits.') && account === this.account;
    return isCredit ? this.ofCredits(target) : target;
  }

  private inJson(json: string, { action, account }: Row): string {
    const renamed = this.inState(JSON.parse(json), account, RULES.test(String(action)));
    return JSON.stringify(renamed);
  }

  private inState(value: unknown, account: unknown, isRules: boolean): unknown {
    if (typeof value === 'string') return isRules ? this.inRule(value) : value;
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((each) => this.inState(each, account, isRules));
    const { subject } = value as Row;
    const isTheirs = typeof subject === 'string' && this.ofMember(subject, account) !== subject;

    const rename = (field: string, old: unknown): unknown => {
      if (typeof old !== 'string' || isRules) {
        return this.inState(old, account, isRules || RULES.test(field));
      }
      if (field === 'name' && isTheirs) return null;
      if (field === 'name') return account === this.account ? this.inText(old) : old;
      if (field === 'subject') return this.ofMember(old, account);
      if (field === 'account') return this.ofAccount(old);
      if (field !== 'client' || (account !== null && account !== this.account)) return old;
      if (isTheirs && isOwnClient(subject, old)) return this.pseudonymOf(subject);
      if (this.named.includes(old) || (isTheirs && old === subject)) return this.pseudonymOf(old);
      return isTheirs ? this.inText(old, true) : old;
    };
    return Object.fromEntries(Object.entries(value).map(([key, old]) => [key, rename(key, old)]));
  }
}
