// One attempt to hand an event to its receiver, as Standard Webhooks describes it.
import { Webhook } from 'standardwebhooks';
import { request, type Dispatcher } from 'undici';
import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import { USER_AGENT } from '../platform/version.js';

const TIMEOUT_MS = 15_000;
const MOST_REPLY_BYTES = 2 ** 16;
// Statuses that this one event may have caused. Any other would be the answer to every event.
const ABOUT_THE_EVENT = [400, 409, 413, 422, 500];

export interface PostFailure {
  /** For operators. It quotes neither the URL nor the reply. */
  message: string;
  /** Whether another event might be accepted. */
  mayBeTheEvent?: boolean;
  retryAfterMs?: number;
}

interface Parcel {
  id: string;
  body: string;
}

function refusal({ statusCode, headers }: Dispatcher.ResponseData): PostFailure {
  const note = statusCode >= 300 && statusCode < 400 ? '; redirects are not followed' : '';
  return {
    message: `HTTP ${statusCode}${note}`,
    mayBeTheEvent: ABOUT_THE_EVENT.includes(statusCode),
    retryAfterMs: Number(headers['retry-after']) * 1000 || undefined,
  };
}

/** Resolves to undefined if the receiver accepted it. Rejects only once `stop` has fired. */
export async function post(
  { url, secret }: WebhookConfig,
  { id, body }: Parcel,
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
    if (ending.signal.aborted) return { message: `No answer within ${TIMEOUT_MS / 1000} s` };
    const { code, name } = error as NodeJS.ErrnoException;
    return { message: `The connection failed: ${code ?? name}` };
  } finally {
    clearTimeout(timer);
    stop.removeEventListener('abort', end);
  }
}
