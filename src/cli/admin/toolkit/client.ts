import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import {
  AdminClient,
  type ApiFault,
  type ApiRequest,
  type HttpRequest,
  type HttpResponse,
} from '../../../contract/client.js';
import { ENDPOINTS, type Problem, type RouteName } from '../../../contract/schemas/index.js';
import { printable } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { parseJson } from '../../../platform/json/json.js';
import { StatusLine } from '../../terminal.js';
import { findConnection, type Connection, type ConnectionOptions } from './connection.js';

// The admin client as the command line uses it: over node:http, and with errors that name options.

const CONNECT_MS = 10_000;
const ANSWER_MS = 300_000;

const OPTION_OF = new Map([
  ['groupBy', '--by'],
  ['planUntil', '--until'],
  ['contextId', '--context'],
  ['after', '--cursor'],
  ['q', 'the search'],
  ['id', 'the id'],
  ['task', '--task'],
  ['limits', 'the limit'],
]);

function unreachable(url: string, error: NodeJS.ErrnoException, mayHaveWritten: boolean) {
  if (error.code === 'ECONNREFUSED') {
    return new UserError(
      `No gateway is listening at ${url}. Start it with "ostiary serve", or give its admin ` +
        'address with --url.',
    );
  }
  const reason = printable(error.message.trim() || String(error.code));
  const advice = mayHaveWritten ? ' "ostiary changes" shows whether the change was made.' : '';
  return new UserError(`There was no answer from ${url}: ${reason}.${advice}`);
}

/** Uses node:http, as fetch would resolve an account named `..` as a path. Follows no redirect. */
async function send(connection: Connection, asked: HttpRequest) {
  const { method, path, body, ifMatch, roles } = asked;
  const isWrite = !roles.includes('auditor');
  const base = new URL(connection.url);
  const token = await connection.token(isWrite ? 'admin' : 'auditor');
  const request = (base.protocol === 'https:' ? httpsRequest : httpRequest)(base, {
    method,
    path: base.pathname.replace(/\/$/, '') + path,
    headers: {
      authorization: `Bearer ${token}`,
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...(ifMatch !== undefined && { 'if-match': ifMatch }),
    },
    agent: false,
    timeout: CONNECT_MS,
  });
  return new Promise<HttpResponse>((resolve, reject) => {
    let isSent = false;
    request.on('finish', () => (isSent = true));
    // This timeout replaces the first once the socket has connected.
    request.setTimeout(ANSWER_MS, () => request.destroy(new Error('it took too long')));
    request.on('error', (error) => reject(unreachable(connection.url, error, isWrite && isSent)));
    request.on('response', (response) => {
      // No timeout applies to the body, since a pause may only mean that a pager has stopped
      // reading.
      request.setTimeout(0);
      resolve({
        status: response.statusCode ?? 0,
        header: (name) => response.headers[name]?.toString(),
        text: response.setEncoding('utf8'),
      });
    });
    request.end(body);
  });
}

function notTheAdminApi(url: string, response: HttpResponse): string {
  const { status } = response;
  if (status >= 300 && status < 400) {
    const target = printable(response.header('location') ?? 'another address');
    return `${url} redirects to ${target}. A token is not sent on; check --url.`;
  }
  const advice =
    status >= 500
      ? 'If it is a proxy, the gateway behind it may be down.'
      : 'Is that the admin listener (port 8081 by default), not the public one?';
  return `${url} answered HTTP ${status}, but not as the admin API. ${advice}`;
}

function refusal({ url, tokenAdvice }: Connection, { status, detail, errors }: Problem): string {
  const sentence = (text: string): string => printable(text).replace(/(?<![.?!])$/, '.');
  if (status === 401 || status === 403) {
    return `The gateway at ${url} refused: ${sentence(detail)}\n${tokenAdvice}`;
  }
  const faults = errors?.map(
    ({ field, message }) => `${OPTION_OF.get(field) ?? field}: ${message}`,
  );
  return (faults ?? [detail]).map(sentence).join('\n');
}

function explain(connection: Connection, fault: ApiFault): string {
  switch (fault.code) {
    case 'refused':
      return refusal(connection, fault.problem);
    case 'not_the_api':
      return notTheAdminApi(connection.url, fault.response);
    case 'cut_off':
      return "The gateway's reply was cut off, so the output is incomplete. Try again.";
    case 'bad_param':
      if (fault.value === '') return `The ${fault.name} is empty.`;
      return `No URL can hold the ${fault.name} ${printable(fault.value)}: it is not Unicode.`;
  }
}

class TerminalClient extends AdminClient {
  override call<Name extends RouteName>(route: Name, request?: ApiRequest<Name>) {
    const statusLine = new StatusLine(() => 'Waiting for the gateway');
    return super.call(route, request).finally(() => statusLine.stop());
  }
}

export function connect(options: ConnectionOptions): AdminClient {
  const connection = findConnection(options);
  return new TerminalClient(ENDPOINTS, {
    send: (request) => send(connection, request),
    // Numbers stay exact. A task wraps content that may itself be as deep as the gateway allows.
    parse: (json) => parseJson(json, Infinity),
    explain: (fault) => explain(connection, fault),
  });
}
