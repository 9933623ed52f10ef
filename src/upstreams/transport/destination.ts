// A skill's `url` and `headers`, with `{caller.*}` and `{task.id}` filled in for one call.

import { PLACEHOLDER, placeholdersIn, type Placeholder } from '../../catalog/file/placeholders.js';
import type { OAuthConfig } from '../../catalog/file/skill-schema.js';
import { SkillFailure } from '../failure.js';
import type { OnBehalf } from '../skill.js';

/** Fills a URL's placeholders when the gateway asks for itself, as in `ostiary sync`. */
const STAND_IN = 'ostiary';
const NOT_FOR_A_HEADER = /[^\x21-\x24\x26-\x7e]+/g;
// These cannot be a path segment, however escaped: servers merge slashes and resolve even %2e%2e.
const NOT_A_SEGMENT = /^\.{0,2}$/;

const VALUES: Partial<Record<Placeholder, (request: OnBehalf) => string | null>> = {
  'caller.account': ({ account }) => account.id,
  'caller.subject': ({ subject }) => subject,
  'caller.client': ({ client }) => client,
  'caller.plan': ({ account }) => account.plan,
  'task.id': ({ taskId }) => taskId,
};

/** Who a request is made for, and what the configuration then says to send. */
export interface Destination {
  account: string;
  /** The configured `url`. Never change it: calls may share it. */
  url: URL;
  headers: Record<string, string>;
  oauth: OAuthConfig | undefined;
  /** Whom a CredentialProvider acts for. Absent when the gateway asks for itself. */
  caller?: OnBehalf;
  /**
   * Differs between two calls if the service is told of different callers. What was fetched under
   * one, such as a card or a session, must not serve another.
   */
  callerKey: string;
  /** Fills the placeholders in a path and query. Arguments in it must be percent-encoded already. */
  fill(path: string): string;
}

interface Configured {
  url: string;
  headers: Record<string, string>;
  oauth?: OAuthConfig;
}

function unfit(names: string, problem: string): SkillFailure {
  const detail = `${names} ${problem}`;
  return new SkillFailure(detail, `The skill cannot be called with this identity: ${detail}.`);
}

function valueOf(name: Placeholder, request: OnBehalf): string {
  const value = VALUES[name]?.(request) ?? '';
  if (value.isWellFormed()) return value;
  throw unfit(name, 'is not valid Unicode');
}

function fillUrl(url: string, valueFor: (name: Placeholder) => string): string {
  const fill = (text: string): string =>
    text.replace(PLACEHOLDER, (_, name: Placeholder) => encodeURIComponent(valueFor(name)));
  const [path = '', ...query] = url.split('?');
  const segments = path.split('/').map((segment) => {
    const filled = fill(segment);
    if (filled === segment || !NOT_A_SEGMENT.test(filled)) return filled;
    throw unfit(placeholdersIn(segment).join(' with '), 'is empty, "." or "..", in a URL\'s path');
  });
  return [segments.join('/'), ...query.map(fill)].join('?');
}

/** A copy, because a session keeps its Destination and must not keep the request's content. */
function callerOf({ taskId, account, subject, client }: OnBehalf): OnBehalf {
  return { taskId, account, subject, client };
}

/** The returned function throws a SkillFailure if the caller's values cannot be sent. */
export function destinationMaker({
  url,
  headers,
  oauth,
}: Configured): (request: OnBehalf) => Destination {
  const names = new Set(placeholdersIn([url, ...Object.values(headers)].join(' ')));
  if (names.size === 0) {
    const parsed = new URL(url);
    const fill = (path: string): string => path;
    return (request) => ({
      account: request.account.id,
      caller: callerOf(request),
      url: parsed,
      headers,
      oauth,
      callerKey: '',
      fill,
    });
  }
  names.delete('task.id');
  return (request) => {
    const fill = (path: string): string => fillUrl(path, (name) => valueOf(name, request));
    const inHeader = (_: string, name: Placeholder): string =>
      valueOf(name, request).replace(NOT_FOR_A_HEADER, encodeURIComponent);
    const filled = Object.entries(headers).map(
      ([header, value]) => [header, value.replace(PLACEHOLDER, inHeader)] as const,
    );
    return {
      account: request.account.id,
      caller: callerOf(request),
      url: new URL(fill(url)),
      headers: Object.fromEntries(filled),
      oauth,
      callerKey: JSON.stringify([...names].map((name) => VALUES[name]?.(request))),
      fill,
    };
  };
}

/** For the gateway's own requests. A header that needs a caller or a task is left out. */
export function gatewayDestination({ url, headers, oauth }: Configured): Destination {
  const fill = (path: string): string => fillUrl(path, () => STAND_IN);
  const fixed = Object.entries(headers).filter(([, value]) => placeholdersIn(value).length === 0);
  return {
    account: '',
    url: new URL(fill(url)),
    headers: Object.fromEntries(fixed),
    oauth,
    callerKey: '',
    fill,
  };
}
