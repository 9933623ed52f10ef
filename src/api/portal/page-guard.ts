import {
  Catch,
  Injectable,
  type ArgumentsHost,
  type CanActivate,
  type ExceptionFilter,
  type ExecutionContext,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Catalog } from '../../catalog/catalog.js';
import { ProblemError } from '../../contract/problem.js';
import { isFromSite } from '../../identity/sign-in/cookies.js';
import { sendNoSuchRoute, sendProblem } from '../../platform/http/reply.js';
import { ErrorTranslator, setErrorHeaders } from '../errors.js';
import { statusOf } from '../problems.js';
import { html } from './html.js';
import { sendPage } from './page.js';

/** Refuses every request while the portal is off, and writes that another origin sent. */
@Injectable()
export class PageGuard implements CanActivate {
  constructor(private readonly catalog: Catalog) {}

  canActivate(context: ExecutionContext): true {
    const request = context.getArgByIndex<FastifyRequest>(0);
    const { portal, publicUrl } = this.catalog.current;
    if (!portal) throw new ProblemError(404, 'The portal is off.');
    const isRead = request.method === 'GET' || request.method === 'HEAD';
    if (isRead || isFromSite(request, { url: publicUrl })) return true;
    throw new ProblemError(403, `This works only from the pages at ${publicUrl}.`);
  }
}

/** Shows any error as a plain page. The portal's script asks for JSON, and gets a problem document. */
@Catch()
export class PageErrorFilter implements ExceptionFilter {
  constructor(
    private readonly catalog: Catalog,
    private readonly translator: ErrorTranslator,
  ) {}

  catch(thrown: unknown, host: ArgumentsHost): void {
    const reply = host.getArgByIndex<FastifyReply>(1);
    const snapshot = this.catalog.current;
    if (reply.raw.destroyed) return;
    if (!snapshot.portal) return sendNoSuchRoute(reply);
    const { status, message } = this.problemOf(thrown, reply);
    if (reply.request.headers.accept === 'application/json') sendProblem(reply, status, message);
    else
      sendPage(reply, snapshot, {
        status,
        title: 'That did not work',
        body: html`<p>${message}</p>`,
      });
  }

  private problemOf(thrown: unknown, reply: FastifyReply): ProblemError {
    if (thrown instanceof ProblemError) return thrown;
    const error = this.translator.translate(thrown, reply.request.id);
    setErrorHeaders(reply, error);
    return new ProblemError(statusOf(error), error.message);
  }
}
