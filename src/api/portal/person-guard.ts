import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Catalog } from '../../catalog/catalog.js';
import { ProblemError } from '../../contract/problem.js';
import { identityOf, People, type Person } from '../../identity/people/people.js';
import { isFromSite } from '../../identity/sign-in/cookies.js';
import { PRIVATE_HEADERS } from './page.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PersonGuard. */
    person: Person;
  }
}

/** Lets in the portal's own requests for someone signed in. Sets `request.person` and `identity`. */
@Injectable()
export class PersonGuard implements CanActivate {
  constructor(
    private readonly catalog: Catalog,
    private readonly people: People,
  ) {}

  async canActivate(context: ExecutionContext): Promise<true> {
    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const snapshot = this.catalog.current;
    reply.headers(PRIVATE_HEADERS);
    const person =
      isFromSite(request, { url: snapshot.publicUrl }) && (await this.people.signedIn(request));
    if (!person) throw new ProblemError(401, 'You are not signed in.');
    request.person = person;
    request.identity = identityOf(person, snapshot);
    return true;
  }
}
