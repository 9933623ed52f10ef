// The portal's page, and the data that its script asks for. These routes are no public API.

import {
  Controller,
  Delete,
  Get,
  HttpCode,
  Param,
  Post,
  Req,
  Res,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { KeyEditor } from '../../admin/key-editor.js';
import { OwnKeys } from '../../admin/own-keys.js';
import { Catalog } from '../../catalog/catalog.js';
import { PORTAL_PATHS, type Overview, type OwnKey } from '../../contract/portal.js';
import { ProblemError } from '../../contract/problem.js';
import { name } from '../../contract/schemas/common.js';
import type { GrantView, KeyView } from '../../contract/schemas/index.js';
import { GrantStore } from '../../identity/grants/grant-store.js';
import { grantView } from '../../identity/grants/grant.js';
import { actorOf, People, type Person } from '../../identity/people/people.js';
import { Database } from '../../platform/database/database.js';
import { parseBody } from '../../platform/http/request-body.js';
import { Public } from '../../platform/http/routes.js';
import { OwnRecords, parseFields } from '../usage/own-records.js';
import { UsageCeilingGuard } from '../usage/usage.controller.js';
import { OverviewReader } from './overview.js';
import { PageErrorFilter, PageGuard } from './page-guard.js';
import { redirect, sendPortal, signInUrl } from './page.js';
import { PersonGuard } from './person-guard.js';

const keyBody = z.strictObject({ name });

function ownKey({ id, name, status, createdAt, pausesAt, lastUsedAt }: KeyView): OwnKey {
  return { id, name, status, createdAt, pausesAt, lastUsedAt };
}

@Controller()
@UseGuards(PageGuard)
@UseFilters(PageErrorFilter)
export class PortalPageController {
  constructor(
    private readonly catalog: Catalog,
    private readonly people: People,
  ) {}

  @Public({ cors: false })
  @Get(PORTAL_PATHS.home)
  async page(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const snapshot = this.catalog.current;
    if (await this.people.signedIn(request)) sendPortal(reply, snapshot);
    else redirect(reply, signInUrl(snapshot));
  }
}

@Controller(PORTAL_PATHS.api)
@UseGuards(PageGuard, PersonGuard, UsageCeilingGuard)
@UseFilters(PageErrorFilter)
export class PortalDataController {
  constructor(
    private readonly database: Database,
    private readonly records: OwnRecords,
    private readonly overviews: OverviewReader,
    private readonly ownKeys: OwnKeys,
    private readonly editor: KeyEditor,
  ) {}

  @Public({ cors: false })
  @Get('overview')
  async overview(@Req() { person, identity }: FastifyRequest): Promise<Overview> {
    const customer = this.records.customerOf(identity);
    const overview = await this.inTurn(person, () => this.overviews.read(customer));
    return { ...overview, mayMakeKeys: person.keyOwner !== undefined };
  }

  @Public({ cors: false })
  @Get('calls')
  calls(@Req() { identity, query }: FastifyRequest) {
    return this.records.calls(this.records.customerOf(identity).identity, query);
  }

  @Public({ cors: false })
  @Get('skills')
  skills(@Req() { identity, query }: FastifyRequest) {
    return this.records.skills(identity, query);
  }

  @Public({ cors: false })
  @Get('grants')
  grants(@Req() { person }: FastifyRequest): Promise<GrantView[]> {
    return this.inTurn(person, () => this.grantsOf(person));
  }

  @Public({ cors: false })
  @Get('keys')
  keys(@Req() { person }: FastifyRequest): Promise<OwnKey[]> {
    return this.inTurn(person, () => this.keysOf(person));
  }

  @Public({ cors: false, body: 'small' })
  @Post('keys')
  async createKey(@Req() request: FastifyRequest): Promise<{ key: string }> {
    const { person } = request;
    const { keyOwner } = person;
    if (!keyOwner) throw new ProblemError(403, 'This sign-in does not let you make keys.');
    const { name } = parseFields(keyBody, parseBody(request));
    const create = () => this.ownKeys.create(actorOf(person), keyOwner, name);
    return { key: (await this.inTurn(person, create)).key };
  }

  @Public({ cors: false })
  @Delete(['grants/:id', 'keys/:id'])
  @HttpCode(204)
  revoke(@Req() { person }: FastifyRequest, @Param('id') id: string): Promise<void> {
    return this.inTurn(person, async () => {
      const own = [...(await this.grantsOf(person)), ...(await this.keysOf(person))];
      if (!own.some((credential) => credential.id === id)) {
        throw new ProblemError(404, 'You have no such app or key. It may have ended already.');
      }
      await this.editor.revoke(actorOf(person), id);
    });
  }

  private inTurn<Result>({ account }: Person, work: () => Promise<Result>): Promise<Result> {
    return this.records.turns.run(account, work);
  }

  /**
   * Someone who signed in with a key that is limited to some skills may see and revoke only the
   * grants that were made with that key.
   */
  private async grantsOf({ account, subject, skills, proof }: Person): Promise<GrantView[]> {
    const keyId = skills && proof.kind === 'key' ? proof.keyId : undefined;
    const store = new GrantStore(this.database.adminPrisma);
    return (await store.list({ account, subject, keyId, isActive: true })).map(grantView);
  }

  private async keysOf({ keyOwner }: Person): Promise<OwnKey[]> {
    return keyOwner ? (await this.ownKeys.list(keyOwner)).map(ownKey) : [];
  }
}
