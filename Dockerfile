FROM node:24-bookworm-slim AS base
WORKDIR /app
COPY package.json package-lock.json ./

FROM base AS build
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM base AS dependencies
# Without --omit=optional, @prisma/client's optional peers bring the Prisma CLI and TypeScript.
RUN npm ci --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund

FROM base
COPY --from=dependencies /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY prisma/migrations prisma/migrations
COPY ostiary.schema.json ./
RUN ln -s /app/dist/cli/main.js /usr/local/bin/ostiary && install -d -o node -g node -m 700 /data

# The image's `node` user, by number, so that Kubernetes can see that it is not root.
USER 1000:1000
# The admin listener stays on the container's loopback until OSTIARY_ADMIN_HOST says otherwise.
# Mount the folder /etc/ostiary, with ostiary.yaml and, for services, ostiary.lock.json in it.
ENV NODE_ENV=production \
    HOST=0.0.0.0 \
    OSTIARY_CONFIG=/etc/ostiary/ostiary.yaml \
    OSTIARY_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s \
    CMD node -e "fetch('http://127.0.0.1:' + (process.env.PORT || 8080) + '/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"
ENTRYPOINT ["ostiary"]
CMD ["serve"]
