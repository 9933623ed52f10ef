import type { JsonObject } from '../platform/json/json.js';

// A service chooses these texts and they are stored with the task, so they are cut short.
const MAX_REASON_LENGTH = 10_000;
const MAX_CAUSE_LENGTH = 4000;

/** Truncates text that came from a service. */
export function shortened(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`;
}

/**
 * Many frameworks write JSON in ASCII alone, which a person can neither read nor search. This decodes
 * the start of such a text, and keeps the escapes that JSON itself needs.
 */
function unescaped(text: string): string {
  const start = text.slice(0, (MAX_CAUSE_LENGTH + 1) * '\\u0000'.length);
  return start.replace(/\\(?:u[\dA-Fa-f]{4}|[\\/])/g, (escape) => {
    const character = JSON.parse(`"${escape}"`) as string;
    return /[\p{Cc}"\\]/u.test(character) ? escape : character;
  });
}

/** Why an exchange ended without an answer. `message` is for the log, so it holds no content. */
export class SkillFailure extends Error {
  /** The service's own words, for operators. They are content: never logged or shown to a caller. */
  declare cause?: string;

  constructor(
    detail: string,
    /** For the caller. */
    readonly reason = 'The skill failed.',
  ) {
    super(detail);
  }

  /** Sets `cause`, cut to its limit, if `words` is some text. */
  withCause(words: unknown): this {
    const text = typeof words === 'string' ? unescaped(words.trim()) : '';
    // A copy, because a slice would keep the whole reply in memory.
    if (text !== '') this.cause = Buffer.from(shortened(text, MAX_CAUSE_LENGTH)).toString();
    return this;
  }
}

/** The service refused the caller's input, in its own words if it gave any. */
export class SkillRejection extends SkillFailure {
  /** The `_meta` of an MCP tool's `isError` result, for the caller. */
  errorMeta?: JsonObject;

  constructor(detail: string, words?: unknown) {
    const hasWords = typeof words === 'string' && words !== '';
    super(detail, hasWords ? shortened(words, MAX_REASON_LENGTH) : 'The skill rejected the input.');
  }
}

/** A rejection whose words are for operators only. The call fails, but `billRejections` bills it. */
export class HiddenRejection extends SkillFailure {}

/** The service answered 429 or 503. */
export class ServiceBusy extends SkillFailure {
  constructor(detail: string, seconds?: number) {
    const when = seconds ? `in ${seconds} second${seconds === 1 ? '' : 's'}` : 'shortly';
    super(detail, `The skill's service is busy. Try again ${when}.`);
  }
}

export class ReplyTooLarge extends SkillFailure {
  constructor(maxBytes: number) {
    super(`the reply is over the limit of ${maxBytes} bytes`, "The skill's reply is too large.");
  }
}

export class TimedOut extends SkillFailure {
  constructor(timeoutMs: number) {
    super(`no answer within ${timeoutMs} ms`, 'The skill did not answer in time.');
  }
}

export function malformed(detail: string): SkillFailure {
  return new SkillFailure(detail, 'The skill sent a reply that the gateway cannot read.');
}

export function noConnection({ code, name, message }: NodeJS.ErrnoException): SkillFailure {
  return new SkillFailure(`no connection: ${code ?? name}`).withCause(message);
}

export function needsMoreInput(detail: string): SkillFailure {
  return new SkillFailure(detail, 'The skill asked for more input, which cannot be passed on.');
}

/** Only the code or class of someone else's error is logged: its message may quote content. */
export function asFailure(error: unknown): SkillFailure {
  if (error instanceof SkillFailure) return error;
  const { code, name, message } = error as NodeJS.ErrnoException;
  return new SkillFailure(`the exchange broke: ${code ?? name}`).withCause(message);
}
