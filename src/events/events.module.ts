// Feeds and webhooks.
// - An event is made from rows that were committed with what they report. No call waits for one.
// - A webhook's progress is a place in each feed. A receiver that is down costs a row, not a queue.
// - An event's id and entries are stored before it is sent, and deleted only once it is accepted.
// - An id stands for one body. Rows that are sent again in another form get a new id.
// - A webhook's URL and secret stay in the file: they reach no table, log, metric or operator.
import { Module } from '@nestjs/common';
import { CatalogModule } from '../catalog/catalog.js';
import { MeteringModule } from '../metering/metering.module.js';
import { PlatformModule } from '../platform/platform.module.js';
import { TrustedClockModule } from '../platform/trusted-clock.js';
import { AdminModule } from '../admin/admin.module.js';
import { SealsModule } from '../seals/seals.module.js';
import { WebhookSender } from './webhook-sender.js';
import { Dispatcher } from './dispatcher.js';
import { Feeds } from './feeds.js';
import { Subscriptions } from './subscriptions.js';
import { Webhooks } from './webhooks.js';

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    MeteringModule,
    AdminModule,
    SealsModule,
    TrustedClockModule,
  ],
  providers: [WebhookSender, Dispatcher, Feeds, Subscriptions, Webhooks],
  exports: [Feeds, Subscriptions, Webhooks],
})
export class EventsModule {}
