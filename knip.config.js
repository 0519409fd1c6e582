export default {
  // Files that are loaded by path. Knip finds the specs and the scripts of package.json by itself.
  entry: [
    'libs/nest/src/{index,testing}.ts',
    'libs/core/src/{public,worker/public,worker/entry}.ts',
    'libs/{gateway,client,cluster,connectors}/src/index.ts',
    'libs/client/src/node.ts',
    'libs/connectors/src/{postgres/index,postgres/worker,grpc/index}.ts',
    '{apps/*/src,apps/demo/page,bench,soak}/main.ts',
    '{apps,soak}/**/*.worker.ts',
    '{bench,soak}/{suites,workers}/*.ts',
    'bench/{cluster/replica,sockets/clients}.ts',
    'test/{apps,workers,consumer}/*',
    'test/docs/compile.js',
    'test/stored/make{,-aged}.js',
  ],
  // These are completed by the app that they are copied into, or by the manual's code blocks.
  ignore: ['test/install/app/*', 'test/docs/{pages,faulty}/**', 'test/docs/{rig.ts,printed.ts,markers.d.ts}'],
  // A type in an exported signature has to be exported too.
  ignoreExportsUsedInFile: { interface: true, type: true },
  ignoreBinaries: ['openssl'],
  ignoreDependencies: [
    // Run by path.
    '@arethetypeswrong/cli',
    '@nestjs/cli',
    'publint',
    // Imported by a page that a spec holds as text.
    'react',
    'react-dom',
    // Types the manual's React example.
    '@types/react',
  ],
};
