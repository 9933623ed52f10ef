import {
  AdminClient,
  ApiError,
  type ApiFault,
  type Endpoints,
  type HttpRequest,
  type HttpResponse,
  type Problem,
  type Role,
  type RouteName,
} from '../contract';
import { currentTokenState, forgetCredential } from '../session/token';

/** Set by vite.config.js. */
declare const ADMIN_ENDPOINTS: Endpoints;

interface JsonWithSource {
  parse(
    text: string,
    revive: (key: string, value: unknown, context: { source?: string }) => unknown,
  ): unknown;
  rawJSON(text?: string): unknown;
  isRawJSON(value: unknown): boolean;
}

const json = JSON as unknown as JsonWithSource;

export const KEEPS_DIGITS = 'rawJSON' in JSON;

/** Keeps each number's exact digits for JSON.stringify, in browsers that have JSON.rawJSON. */
function parseExactly(text: string): unknown {
  if (!KEEPS_DIGITS) return JSON.parse(text);
  return json.parse(text, (_key, value, { source }) =>
    typeof value === 'number' ? json.rawJSON(source) : value,
  );
}

/** The digits of a number that parseExactly has kept. Undefined for any other value. */
export function digitsOf(value: unknown): string | undefined {
  return KEEPS_DIGITS && json.isRawJSON(value) ? JSON.stringify(value) : undefined;
}

async function* textOf({ body }: Response): AsyncGenerator<string> {
  // An export's byte order mark must reach the saved file.
  const reader = body!.pipeThrough(new TextDecoderStream('utf-8', { ignoreBOM: true })).getReader();
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) yield chunk.value;
}

const unexpected = (status: number) => `The gateway, or a proxy, answered HTTP ${status}.`;
const unaskable = (name: string) => `A browser cannot ask for the name ${JSON.stringify(name)}.`;

/** Without a token, the browser sends the session's cookie. A 401 leads back to sign-in. */
async function send({ method, path, body, ifMatch, signal }: HttpRequest): Promise<HttpResponse> {
  // A browser resolves `.` and `..` even when they are escaped, so another route would answer.
  const dots = /(?<=\/)(%2E){1,2}(?=[/?]|$)/.exec(path)?.[0];
  if (dots) {
    const value = decodeURIComponent(dots);
    throw new ApiError(unaskable(value), { code: 'bad_param', name: 'id', value });
  }

  const { token, version } = currentTokenState();
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    'content-type': 'application/json',
    ...(ifMatch !== undefined && { 'if-match': ifMatch }),
  };
  const response = await fetch(path, { method, headers, body, signal }).catch(() => {
    signal?.throwIfAborted();
    throw new Error('The gateway is not answering. Check that it is running and reachable.');
  });
  const { status } = response;
  if (status === 401) {
    const problem = (await response
      .clone()
      .json()
      .catch(() => null)) as Problem | null;
    if (version === currentTokenState().version) {
      // A browser drops the cookie of a session that has expired, so the gateway sees none.
      const code = token ? problem?.code : 'session_ended';
      forgetCredential({ detail: problem?.detail ?? unexpected(status), code });
    }
  }
  return {
    status,
    header: (name) => response.headers.get(name) ?? undefined,
    text: textOf(response),
  };
}

function explain(fault: ApiFault): string {
  switch (fault.code) {
    case 'refused':
      return fault.problem.detail;
    case 'not_the_api':
      return unexpected(fault.response.status);
    case 'cut_off':
      return `The ${fault.route === 'replay' ? 'replay' : 'reply'} was cut short.`;
    case 'bad_param':
      return unaskable(fault.value);
  }
}

export function mayUse(role: Role, route: RouteName): boolean {
  return ADMIN_ENDPOINTS[route].roles.includes(role);
}

// A caller's numbers may exceed a double's precision. No page calculates with these replies.
const WITH_CALLERS_NUMBERS: RouteName[] = ['getTask', 'getApproval', 'listApprovals'];

export const api = new AdminClient(ADMIN_ENDPOINTS, {
  send,
  parse: (text, route): unknown =>
    WITH_CALLERS_NUMBERS.includes(route) ? parseExactly(text) : JSON.parse(text),
  explain,
});
