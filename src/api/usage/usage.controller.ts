import {
  Catch,
  Controller,
  Get,
  Injectable,
  Module,
  Options,
  Req,
  Res,
  UseFilters,
  UseGuards,
  type ArgumentsHost,
  type ExceptionFilter,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { planRequired } from '../../calls/refusals.js';
import { Catalog, CatalogModule } from '../../catalog/catalog.js';
import { BearerGuard } from '../../identity/guards.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { CallerUsage } from '../../metering/limits/caller-usage.js';
import { Entitlements } from '../../metering/policy/entitlements.js';
import { MeteringModule } from '../../metering/metering.module.js';
import type { ErrorKind } from '../../platform/errors.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { sendJson, sendProblem } from '../../platform/http/reply.js';
import { Public } from '../../platform/http/routes.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ApiModule } from '../api.module.js';
import { ErrorTranslator, setErrorHeaders } from '../errors.js';
import { CeilingGuard } from '../guards.js';

const PREFLIGHT = preflightHeaders('GET, OPTIONS', 'Accept');
const STATUSES: Partial<Record<ErrorKind, number>> = {
  unauthorized: 401,
  planRequired: 403,
  rateLimited: 429,
};

@Catch()
class UsageErrorFilter implements ExceptionFilter {
  constructor(private readonly translator: ErrorTranslator) {}

  catch(thrown: unknown, host: ArgumentsHost): void {
    const [request, reply] = host.getArgs<[FastifyRequest, FastifyReply]>();
    const error = this.translator.translate(thrown, request.id);
    setErrorHeaders(reply, error);
    const status = STATUSES[error.kind] ?? (error.retryAfter ? 503 : 500);
    sendProblem(reply, status, error.detail ?? error.message);
  }
}

@Injectable()
class UsageCeilingGuard extends CeilingGuard {
  protected isExempt(): boolean {
    return false;
  }
}

/** Tells a caller its limits, and how much of each it has used. */
@Controller('api/v1/usage')
class UsageController {
  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
    private readonly usage: CallerUsage,
  ) {}

  @Public()
  @Options()
  preflight(@Res() reply: FastifyReply): void {
    void reply.code(204).headers(PREFLIGHT).send();
  }

  @Public()
  @Get()
  @UseGuards(BearerGuard, UsageCeilingGuard)
  @UseFilters(UsageErrorFilter)
  async read(@Req() { identity }: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const snapshot = this.catalog.current;
    const entitlement = this.entitlements.of(snapshot, identity);
    if (entitlement.suspended) throw planRequired(entitlement);
    const limits = await this.usage.of(snapshot, identity, entitlement);
    reply.header('cache-control', 'no-store');
    sendJson(reply, 200, { account: identity.account, plan: entitlement.plan, limits });
  }
}

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule, MeteringModule, ApiModule],
  controllers: [UsageController],
})
export class CallerUsageModule {}
