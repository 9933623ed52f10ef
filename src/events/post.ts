// One attempt to hand an event to its receiver, as Standard Webhooks describes it.
import { Webhook } from 'standardwebhooks';
import { request, type Dispatcher } from 'undici';
import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import { USER_AGENT } from '../platform/version.js';

export const TIMEOUT_MS = 15_000;
const MOST_REPLY_BYTES = 2 ** 16;

/** What a failure suggests about its cause. Without a sign, any event would have failed too. */
type Sign = 'too large' | 'too slow' | 'hung up' | 'rejected' | 'gone';

// By status or error code. A proxy gives 504 or 524 when its server is slow.
const SIGNS: Record<number | string, Sign> = {
  400: 'rejected',
  408: 'too slow',
  409: 'rejected',
  410: 'gone',
  413: 'too large',
  422: 'rejected',
  500: 'rejected',
  504: 'too slow',
  524: 'too slow',
  ECONNRESET: 'hung up',
  EPIPE: 'hung up',
  UND_ERR_SOCKET: 'hung up',
};

export interface PostFailure {
  /** For operators. It quotes neither the URL nor the reply. */
  message: string;
  sign?: Sign;
  retryAfterMs?: number;
}

interface EncodedEvent {
  id: string;
  body: string;
}

function refusal({ statusCode, headers }: Dispatcher.ResponseData): PostFailure {
  const note = statusCode >= 300 && statusCode < 400 ? '; redirects are not followed' : '';
  return {
    message: `HTTP ${statusCode}${note}`,
    sign: SIGNS[statusCode],
    retryAfterMs: Number(headers['retry-after']) * 1000 || undefined,
  };
}

/** Resolves to undefined if the receiver accepted it. Rejects only once `stop` has fired. */
export async function post(
  { url, secret }: WebhookConfig,
  { id, body }: EncodedEvent,
  stop: AbortSignal,
): Promise<PostFailure | undefined> {
  stop.throwIfAborted();
  const { username, password } = new URL(url);
  const credentials = Buffer.from(unescape(`${username}:${password}`), 'latin1');
  const [bytes, now] = [Buffer.from(body), new Date()];
  const headers = {
    'content-type': 'application/json',
    'user-agent': USER_AGENT,
    'webhook-id': id,
    'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
    'webhook-signature': new Webhook(secret).sign(id, now, bytes),
    authorization: username || password ? `Basic ${credentials.toString('base64')}` : undefined,
  };

  // AbortSignal.any would leave a reference on `stop` for every event.
  const ending = new AbortController();
  const end = () => ending.abort();
  const timer = setTimeout(end, TIMEOUT_MS);
  stop.addEventListener('abort', end);
  try {
    const { signal } = ending;
    const response = await request(url, { method: 'POST', headers, body: bytes, signal });
    await response.body.dump({ limit: MOST_REPLY_BYTES, signal }).catch(() => {});
    return response.statusCode < 300 ? undefined : refusal(response);
  } catch (error) {
    stop.throwIfAborted();
    if (ending.signal.aborted)
      return { message: `No answer within ${TIMEOUT_MS / 1000} s`, sign: 'too slow' };
    const { name, code = name } = error as NodeJS.ErrnoException;
    return { message: `The connection failed: ${code}`, sign: SIGNS[code] };
  } finally {
    clearTimeout(timer);
    stop.removeEventListener('abort', end);
  }
}
