import { BullModule } from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { Database } from '../database/database.js';
import { queueOptions } from '../database/queue-connection.js';
import { RETENTION_QUEUE, RetentionProcessor } from './retention.processor.js';
import { WakefulWorker } from './wakeful-worker.js';

BullModule.workerClass = WakefulWorker;

@Module({
  imports: [
    BullModule.forRootAsync({ inject: [Database], useFactory: queueOptions }),
    BullModule.registerQueue({ name: RETENTION_QUEUE }),
  ],
  providers: [RetentionProcessor],
})
export class RetentionModule {}
