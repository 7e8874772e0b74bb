<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that build.rs needs. It runs `mvn initialize -Djars=DIRECTORY` when this file changes. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>fusee</groupId>
  <artifactId>fusee-build-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <executions>
          <!-- Embedded, in the private class loader of Fusee's Java classes. -->
          <execution>
            <id>libraries</id>
            <phase>initialize</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${jars}/libraries</outputDirectory>
              <artifactItems>
                <artifactItem><groupId>com.grack</groupId><artifactId>nanojson</artifactId><version>1.10</version></artifactItem>
                <artifactItem><groupId>org.ow2.asm</groupId><artifactId>asm</artifactId><version>9.11.1</version></artifactItem>
                <artifactItem><groupId>org.ow2.asm</groupId><artifactId>asm-analysis</artifactId><version>9.11.1</version></artifactItem>
                <artifactItem><groupId>org.ow2.asm</groupId><artifactId>asm-tree</artifactId><version>9.11.1</version></artifactItem>
              </artifactItems>
            </configuration>
          </execution>
          <!-- Embedded, for a host that has no Clojure. -->
          <execution>
            <id>clojure-1.12</id>
            <phase>initialize</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${jars}/clojure-1.12</outputDirectory>
              <artifactItems>
                <artifactItem><groupId>org.clojure</groupId><artifactId>clojure</artifactId><version>1.12.7</version></artifactItem>
                <artifactItem><groupId>org.clojure</groupId><artifactId>core.specs.alpha</artifactId><version>0.4.74</version></artifactItem>
                <artifactItem><groupId>org.clojure</groupId><artifactId>spec.alpha</artifactId><version>0.5.238</version></artifactItem>
              </artifactItems>
            </configuration>
          </execution>
          <!-- Compiles jvm/clojure. Classes from the oldest supported compiler run on every later Clojure. -->
          <execution>
            <id>clojure-1.11</id>
            <phase>initialize</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${jars}/clojure-1.11</outputDirectory>
              <artifactItems>
                <artifactItem><groupId>org.clojure</groupId><artifactId>clojure</artifactId><version>1.11.1</version></artifactItem>
                <artifactItem><groupId>org.clojure</groupId><artifactId>core.specs.alpha</artifactId><version>0.2.62</version></artifactItem>
                <artifactItem><groupId>org.clojure</groupId><artifactId>spec.alpha</artifactId><version>0.3.218</version></artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
