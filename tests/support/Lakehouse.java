package io.unitycatalog.standin; // Delta takes its ways for Unity Catalog by this prefix

import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.file.AccessDeniedException;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.catalog.*;
import org.apache.spark.sql.connector.catalog.*;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.delta.catalog.DeltaCatalog;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.apache.spark.api.python.PythonUtils;
import scala.Option;

/** A catalog that has only Delta tables, no partitions and no views, and whose files open only through it. */
public class Lakehouse extends DeltaCatalog {
  private static final String KEY = "fs.vault.key";
  private static final Map<Identifier, CatalogTable> TABLES = new ConcurrentHashMap<>();
  private static final Set<String> DATABASES = ConcurrentHashMap.newKeySet();
  private String root;

  @Override
  public void initialize(String name, CaseInsensitiveStringMap options) {
    root = options.get("root");
    setDelegateCatalog(new Names(name));
    super.initialize(name, options);
  }

  @Override
  public Table createTable(Identifier name, StructType schema, Transform[] partitions, Map<String, String> given) {
    if (given.containsKey(TableCatalog.PROP_LOCATION) || !"delta".equalsIgnoreCase(given.get(PROP_PROVIDER))) {
      throw new UnsupportedOperationException("This catalog has only managed Delta tables");
    }
    Map<String, String> properties = new HashMap<>(given);
    properties.put(TableCatalog.PROP_LOCATION, "vault:" + root + "/" + UUID.randomUUID());
    properties.put(PROP_IS_MANAGED_LOCATION, "true");
    properties.put(KEY, "open");
    properties.put(OPTION_PREFIX + KEY, "open");
    return super.createTable(name, schema, partitions, properties);
  }

  /** Local files, for those who bring the key that the catalog hands out with a table. */
  public static class Vault extends RawLocalFileSystem {
    @Override
    public void initialize(URI uri, Configuration settings) throws IOException {
      if (settings.get(KEY) == null) {
        throw new AccessDeniedException("No access by path: " + uri);
      }
      super.initialize(uri, settings);
    }

    @Override
    public URI getUri() {
      return URI.create("vault:///");
    }

    @Override
    public String getScheme() {
      return "vault";
    }

    @Override
    public File pathToFile(org.apache.hadoop.fs.Path path) {
      return new File(path.toUri().getPath());
    }
  }

  public record Names(String name) implements TableCatalog, SupportsNamespaces {
    public void initialize(String name, CaseInsensitiveStringMap options) {}

    public Table loadTable(Identifier table) throws NoSuchTableException {
      if (!TABLES.containsKey(table)) {
        throw new NoSuchTableException(table);
      }
      return new V1Table(TABLES.get(table));
    }

    public Table createTable(Identifier table, StructType schema, Transform[] partitions, Map<String, String> given) {
      Map<String, String> storage = Map.of("path", given.get(TableCatalog.PROP_LOCATION), KEY, "open");
      CatalogStorageFormat files = org.apache.spark.sql.execution.datasources.DataSource.buildStorageFormatFromOptions(
          PythonUtils.toScalaMap(storage));
      TableIdentifier id = new TableIdentifier(table.name(), Option.apply(table.namespace()[0]), Option.apply(name));
      TABLES.put(table, described(id, CatalogTableType.MANAGED(), files, schema, Option.apply("delta")));
      return new V1Table(TABLES.get(table));
    }

    /** Calls Scala's constructor, with its defaults for the arguments that are left out. */
    private static CatalogTable described(Object... given) {
      try {
        var constructor = CatalogTable.class.getConstructors()[0];
        Object[] arguments = Arrays.copyOf(given, constructor.getParameterCount());
        for (int n = given.length; n < arguments.length; n++) {
          arguments[n] = CatalogTable.class.getMethod("apply$default$" + (n + 1)).invoke(null);
        }
        return (CatalogTable) constructor.newInstance(arguments);
      } catch (ReflectiveOperationException error) {
        throw new IllegalStateException(error);
      }
    }

    public Identifier[] listTables(String[] database) {
      return TABLES.keySet().stream().filter(t -> Arrays.equals(t.namespace(), database)).toArray(Identifier[]::new);
    }

    public Table alterTable(Identifier table, TableChange... changes) {
      throw new UnsupportedOperationException("This catalog alters no table");
    }

    public boolean dropTable(Identifier table) {
      return TABLES.remove(table) != null;
    }

    public void renameTable(Identifier from, Identifier to) {
      throw new UnsupportedOperationException("This catalog renames no table");
    }

    public String[][] listNamespaces() {
      return DATABASES.stream().map(database -> new String[] {database}).toArray(String[][]::new);
    }

    public String[][] listNamespaces(String[] database) {
      return new String[0][];
    }

    public Map<String, String> loadNamespaceMetadata(String[] database) throws NoSuchNamespaceException {
      if (!DATABASES.contains(database[0])) {
        throw new NoSuchNamespaceException(database);
      }
      return Map.of();
    }

    public void createNamespace(String[] database, Map<String, String> properties) {
      DATABASES.add(database[0]);
    }

    public void alterNamespace(String[] database, NamespaceChange... changes) {}

    public boolean dropNamespace(String[] database, boolean cascade) {
      return DATABASES.remove(database[0]);
    }
  }
}
