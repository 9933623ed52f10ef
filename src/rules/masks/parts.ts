// Masks the parts of messages and answers, and leaves alone what their protocols need.

import { MASKED } from '../../contract/phrases/rules.js';
import { GatewayError } from '../../platform/errors.js';
import { stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { MCP_BLOCK, MCP_FIELDS } from '../../wire/mcp/tools.js';
import type { FilePart, Message, Part } from '../../wire/parts.js';
import { type Masks } from './masks.js';
import { maskEach, maskObject, maskText, type Shape } from './values.js';
import { MaskTooSlow, Pacer, type Work } from './work.js';

const STRUCTURAL_KEY =
  /^(type|role|uri|mimeType|audience|priority|size|lastModified|blob|data|mode|elicitationId|required|format|\$schema|(min|max)(imum|Length|Items))$/;

const isScalar = (value: unknown): boolean => typeof value !== 'object';

/** MCP's own objects, such as a content block or a form. Clients refuse one that is malformed. */
export const MCP_SHAPE: Shape = {
  keepsKey: () => true,
  keepsValue: (key, value) => STRUCTURAL_KEY.test(key) && [value].flat().every(isScalar),
  under: (key) => (key === '_meta' ? undefined : MCP_SHAPE),
};

/** A caller's metadata. Only the gateway's keys, and what a user did with a form, are kept. */
const SENT_METADATA: Shape = {
  keepsKey: (key) => /^ostiary\/[a-zA-Z]{1,16}$/.test(key),
  keepsValue: (key, value) =>
    key === 'ostiary/action' && (value === 'accept' || value === 'decline' || value === 'cancel'),
  under: () => undefined,
};

const REPLY_METADATA: Shape = {
  ...SENT_METADATA,
  under: (key) => (key.startsWith('ostiary/mcp') ? MCP_SHAPE : undefined),
};

/** An MCP text resource is kept as a file, and is the one kind of file that is masked. */
function* maskTextResource(masks: Masks, part: FilePart): Work<Part> {
  const { bytes } = part.file;
  const isText = 'text' in asObject(asObject(part.metadata?.[MCP_FIELDS]).resource);
  if (!isText || bytes === undefined) return part;
  const text = Buffer.from(bytes, 'base64').toString();
  const masked = yield* maskText(masks, text);
  if (masked === text) return part;
  const file = { ...part.file, uri: undefined, bytes: Buffer.from(masked).toString('base64') };
  return { ...part, file };
}

export function* withMaskedMetadata<Holder extends { metadata?: JsonObject }>(
  masks: Masks,
  holder: Holder,
  shape = REPLY_METADATA,
): Work<Holder> {
  const metadata = holder.metadata && (yield* maskObject(masks, holder.metadata, shape));
  return metadata === holder.metadata ? holder : { ...holder, metadata };
}

export function* maskPart(masks: Masks, given: Part, shape = REPLY_METADATA): Work<Part> {
  const part = yield* withMaskedMetadata(masks, given, shape);
  if (part.kind === 'file') return yield* maskTextResource(masks, part);
  if (part.kind === 'text') {
    const text = yield* maskText(masks, part.text);
    yield text.length;
    return text === part.text ? part : { ...part, text };
  }
  const isBlock = shape === REPLY_METADATA && part.metadata?.[MCP_BLOCK] === true;
  const data = yield* maskObject(masks, part.data, isBlock ? MCP_SHAPE : undefined);
  return data === part.data ? part : { ...part, data };
}

export function* maskSent(masks: Masks, given: Message): Work<Message> {
  const message = yield* withMaskedMetadata(masks, given, SENT_METADATA);
  const parts = yield* maskEach(message.parts, (part) => maskPart(masks, part, SENT_METADATA));
  return parts === message.parts ? message : { ...message, parts };
}

/** Whether stored parts may differ from those that were sent. */
export const holdsMask = (parts: Part[]): boolean => stringifyJson(parts).includes(MASKED);

/** A caller's message, masked. It is the same object if nothing matched. */
export async function maskMessage(masks: Masks, message: Message, account: string) {
  try {
    return await new Pacer(account).run(maskSent(masks, message));
  } catch (error) {
    if (!(error instanceof MaskTooSlow)) throw error;
    throw new GatewayError('invalidParams', 'the message takes too long to mask; send less of it');
  }
}
