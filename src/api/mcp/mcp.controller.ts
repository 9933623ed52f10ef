import {
  Controller,
  Delete,
  Get,
  Inject,
  Injectable,
  Module,
  Options,
  Post,
  Req,
  Res,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { CallsModule } from '../../calls/calls.module.js';
import { Catalog, CatalogModule } from '../../catalog/catalog.js';
import { McpBearerGuard } from '../../identity/guards.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { sendProblem } from '../../platform/http/reply.js';
import { rpcBodyOf } from '../../platform/http/request-body.js';
import { Public } from '../../platform/http/routes.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { TasksModule } from '../../tasks/tasks.module.js';
import { UpstreamsModule } from '../../upstreams/upstreams.js';
import { ApiModule } from '../api.module.js';
import { CeilingGuard, PlanGuard } from '../guards.js';
import { Cancels } from './cancels.js';
import { Completions } from './contents/completions.js';
import { ContentCalls } from './contents/content-calls.js';
import { LookUps } from './contents/look-ups.js';
import { Prompts } from './contents/prompts.js';
import { Resources } from './contents/resources.js';
import { Deliveries } from './delivery.js';
import { Elicitations } from './elicitation.js';
import { answerMessage } from './endpoint.js';
import { isStateless } from './envelope.js';
import { McpErrorFilter } from './errors.js';
import { McpMethods } from './methods.js';
import { ChangeNotices } from './notices/change-notices.js';
import { addressOf, findScope } from './scope.js';
import { Tools } from './tools.js';

const METHODS = 'POST, GET, DELETE, OPTIONS';
const HEADERS = [
  'Last-Event-ID',
  'Mcp-Protocol-Version',
  'Mcp-Method',
  'Mcp-Name',
  'Mcp-Session-Id',
];
const PARAM_HEADER = /^mcp-param-[\w!#$%&'*+.^`|~-]+$/i;

function refuseMethod(reply: FastifyReply): void {
  void reply.code(405).header('allow', 'POST, OPTIONS').send();
}

@Injectable()
class McpCeilingGuard extends CeilingGuard {
  @Inject() private readonly methods!: McpMethods;

  protected isExempt(request: FastifyRequest): boolean {
    const isMetered = this.methods.find(rpcBodyOf(request).method)?.isMetered ?? false;
    return typeof isMetered === 'function' ? isMetered(request) : isMetered;
  }
}

@Controller(['mcp', 'mcp/:service'])
@UseFilters(McpErrorFilter)
export class McpController {
  constructor(
    private readonly methods: McpMethods,
    private readonly notices: ChangeNotices,
    private readonly catalog: Catalog,
  ) {}

  @Public()
  @Options()
  preflight(@Req() request: FastifyRequest, @Res() reply: FastifyReply): void {
    // CORS has no pattern for Mcp-Param-*, so those that are asked for are named.
    const asked = request.headers['access-control-request-headers']?.split(',') ?? [];
    const params = asked.map((name) => name.trim()).filter((name) => PARAM_HEADER.test(name));
    const headers = preflightHeaders(METHODS, [...HEADERS, ...params].join(', '));
    void reply.code(204).headers(headers).header('vary', 'Access-Control-Request-Headers').send();
  }

  @Public({ body: 'large' })
  @Post()
  @UseGuards(McpBearerGuard, PlanGuard, McpCeilingGuard)
  handle(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    return answerMessage(reply, this.methods.find(rpcBodyOf(request).method));
  }

  /** The stream of change notices, in the revisions that have a handshake. */
  @Public()
  @Get()
  @UseGuards(McpBearerGuard)
  async openStream(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    if (!findScope(this.catalog.current, addressOf(request))) {
      return sendProblem(reply, 404, 'There is no such service.');
    }
    const takesEvents = /text\/event-stream/i.test(request.headers.accept ?? '');
    const wantsStream = takesEvents && request.method === 'GET' && !isStateless(request);
    // Clients open this stream unasked. Only a 405 makes them go on without it, and without an error.
    if (!wantsStream || !(await this.notices.openStream(reply))) refuseMethod(reply);
  }

  @Public()
  @Delete()
  @UseGuards(McpBearerGuard)
  endSession(@Res() reply: FastifyReply): void {
    refuseMethod(reply);
  }
}

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    IdentityModule,
    MeteringModule,
    TasksModule,
    CallsModule,
    UpstreamsModule,
    ApiModule,
  ],
  controllers: [McpController],
  providers: [
    Completions,
    ContentCalls,
    LookUps,
    Prompts,
    Resources,
    Cancels,
    ChangeNotices,
    Deliveries,
    Elicitations,
    McpMethods,
    Tools,
  ],
})
export class McpModule {}
