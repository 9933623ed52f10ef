/** Fields must hold no token, secret or message content. */
export type LogFields = Record<string, unknown>;

/** The process's logger, and its injection token. */
export abstract class Log {
  abstract debug(fields: LogFields, message: string): void;
  abstract info(fields: LogFields, message: string): void;
  abstract warn(fields: LogFields, message: string): void;
  abstract error(fields: LogFields, message: string): void;
}
