// A skill's `url` and `headers`, with `{caller.*}` and `{task.id}` filled in for one call.

import {
  claimNameOf,
  PLACEHOLDER,
  placeholdersIn,
  type Placeholder,
} from '../../catalog/file/placeholders.js';
import type { OAuthConfig } from '../../catalog/file/skill-schema.js';
import { readClaim } from '../../catalog/used-claims.js';
import { stringifyJson } from '../../platform/json/json.js';
import { SkillFailure } from '../failure.js';
import type { OnBehalf } from '../skill.js';

/** Fills a URL's placeholders when the gateway asks for itself, as in `ostiary sync`. */
const STAND_IN = 'ostiary';
const NOT_FOR_A_HEADER = /[^\x21-\x24\x26-\x7e]+/g;
// These cannot be a path segment, however escaped: servers merge slashes and resolve even %2e%2e.
const NOT_A_SEGMENT = /^\.{0,2}$/;

/** The values that tell callers apart at a service that gets a signed or an exchanged token. */
const IDENTITY: Placeholder[] = [
  'caller.account',
  'caller.subject',
  'caller.client',
  'caller.plan',
];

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
  /**
   * Present if the headers have `{caller.jwt}`, and gives those to send instead. It is asked for
   * each request, because a poll, a cancel or a session's end may come after a token has expired.
   */
  sign?(): { jwt: string; headers: Record<string, string> };
  oauth: OAuthConfig | undefined;
  /** The caller's own token, if `oauth` exchanges it. */
  subjectToken?: string;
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

/** The caller's value as text, or as a list of texts if it is a claim that has a list. */
function valueOf(name: Placeholder, caller: OnBehalf): string | string[] {
  const wellFormed = (value: unknown): string => {
    const text = typeof value === 'string' ? value : stringifyJson(value);
    if (text.isWellFormed()) return text;
    throw unfit(name, 'is not valid Unicode');
  };
  const claimName = claimNameOf(name);
  if (claimName === undefined) return wellFormed(VALUES[name]?.(caller) ?? '');
  const claim = readClaim(caller.claims, claimName) ?? '';
  if (claim === '') throw unfit(name, 'is missing');
  return Array.isArray(claim) ? claim.map(wellFormed) : wellFormed(claim);
}

const forUrl = (value: string | string[]): string => [value].flat().map(encodeURIComponent).join();

/** A list is joined by commas, so those inside its items are encoded too. */
function forHeader(value: string | string[]): string {
  if (typeof value === 'string') return value.replace(NOT_FOR_A_HEADER, encodeURIComponent);
  return value.map((item) => forHeader(item).replaceAll(',', '%2C')).join();
}

/** Fills in one pass, so that no caller's value is ever taken for a placeholder. */
function fillHeaders(headers: Record<string, string>, caller: OnBehalf, jwt = '') {
  const fill = (_: string, name: Placeholder): string =>
    name === 'caller.jwt' ? jwt : forHeader(valueOf(name, caller));
  const filled = Object.entries(headers).map(
    ([header, value]) => [header, value.replace(PLACEHOLDER, fill)] as const,
  );
  return Object.fromEntries(filled);
}

/** Whoever runs `tokenUrl` could use a token that it is sent, so it gets only its own issuer's. */
function subjectTokenOf({ subjectToken, issuer }: OnBehalf, oauth: OAuthConfig): string {
  const isRightIssuer = oauth.issuer === undefined || issuer === oauth.issuer;
  if (subjectToken !== undefined && isRightIssuer) return subjectToken;
  throw unfit('the service', "needs the caller's access token from its OAuth issuer");
}

function fillUrl(url: string, valueFor: (name: Placeholder) => string | string[]): string {
  const fill = (text: string): string =>
    text.replace(PLACEHOLDER, (_, name: Placeholder) => forUrl(valueFor(name)));
  const [path = '', ...query] = url.split('?');
  const segments = path.split('/').map((segment) => {
    const filled = fill(segment);
    if (filled === segment || !NOT_A_SEGMENT.test(filled)) return filled;
    throw unfit(placeholdersIn(segment).join(' with '), 'is empty, "." or "..", in a URL\'s path');
  });
  return [segments.join('/'), ...query.map(fill)].join('?');
}

/** A copy, because a session keeps its Destination and must not keep the request's content. */
function callerOf({ taskId, account, subject, client, claims, signer }: OnBehalf): OnBehalf {
  return { taskId, account, subject, client, claims, signer };
}

/** The returned function throws a SkillFailure if the caller's values cannot be sent. */
export function destinationMaker({
  url,
  headers,
  oauth,
}: Configured): (request: OnBehalf) => Destination {
  const names = new Set(placeholdersIn([url, ...Object.values(headers)].join(' ')));
  const isSigned = names.delete('caller.jwt');
  if (isSigned || oauth?.exchange) for (const name of IDENTITY) names.add(name);
  if (names.size === 0) {
    const parsed = new URL(url);
    const fill = (path: string): string => path;
    return (request) => ({
      account: request.account.id,
      url: parsed,
      headers,
      oauth,
      callerKey: '',
      fill,
    });
  }
  names.delete('task.id');
  return (request) => {
    const caller = callerOf(request);
    const fill = (path: string): string => fillUrl(path, (name) => valueOf(name, caller));
    const filledUrl = new URL(fill(url));
    const sign = () => {
      const jwt = caller.signer.sign(caller, filledUrl.origin);
      return { jwt, headers: fillHeaders(headers, caller, jwt) };
    };
    return {
      account: caller.account.id,
      url: filledUrl,
      headers: fillHeaders(headers, caller),
      sign: isSigned ? sign : undefined,
      oauth,
      subjectToken: oauth?.exchange ? subjectTokenOf(request, oauth) : undefined,
      callerKey: JSON.stringify([...names].map((name) => valueOf(name, caller))),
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
