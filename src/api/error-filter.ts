// How a thrown error becomes a reply. A protocol supplies only an ErrorWriter and its table.

import { Catch, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { GatewayError } from '../platform/errors.js';
import { ErrorTranslator, setErrorHeaders } from './errors.js';

/** Sends an error in one protocol's format. The error's headers are already set. */
export type ErrorWriter = (reply: FastifyReply, error: GatewayError) => void;

@Catch()
export abstract class ErrorFilter implements ExceptionFilter {
  protected abstract readonly write: ErrorWriter;

  constructor(private readonly translator: ErrorTranslator) {}

  catch(thrown: unknown, host: ArgumentsHost): void {
    const [request, reply] = host.getArgs<[FastifyRequest, FastifyReply]>();
    if (reply.raw.destroyed) return;
    const error = this.translator.translate(thrown, request.id);
    setErrorHeaders(reply, error);
    this.write(reply, error);
  }
}
